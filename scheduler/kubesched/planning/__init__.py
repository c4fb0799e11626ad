"""Answers that take a search: which nodes can go, how many to add, what to move, and what an outage does."""
