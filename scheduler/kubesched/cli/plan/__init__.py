"""`kubesched plan`."""
