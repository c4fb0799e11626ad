"""`Cluster` in memory, for offline commands and tests."""
