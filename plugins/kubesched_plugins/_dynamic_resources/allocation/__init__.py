"""Choosing devices for claims on one node: what they ask for, and the search."""
