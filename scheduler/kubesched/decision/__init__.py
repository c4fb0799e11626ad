"""Choosing nodes. It reads the cache and returns values; only the engine acts on them."""
