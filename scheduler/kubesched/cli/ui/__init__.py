"""`kubesched ui`."""
