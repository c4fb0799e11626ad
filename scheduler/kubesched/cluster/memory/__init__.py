"""The seam in memory, for offline commands and tests."""
