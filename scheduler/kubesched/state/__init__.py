"""What the scheduler knows: the cache with its columns and indexes, and the scheduling queue. No I/O."""
