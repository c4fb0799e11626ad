"""The devices that nodes can reach: which are in use, and which a selector accepts."""
