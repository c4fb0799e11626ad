"""A cluster that is read once and then questioned. Its public names are exported from `kubesched`."""
