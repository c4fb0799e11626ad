"""The storage objects, and the lookups that several volume plugins use."""
