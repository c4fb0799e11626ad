"""`kubesched config`."""
