"""Older dialects and the Policy file, converted to v1."""
