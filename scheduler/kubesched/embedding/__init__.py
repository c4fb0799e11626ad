"""A scheduler inside someone else's program. Its public names are exported from `kubesched`."""
