"""What a plugin sees. Its public names are exported from `kubesched`."""
