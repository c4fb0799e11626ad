"""Nodes, the pods on them and other watched objects, with their indexes."""
