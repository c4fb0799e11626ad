"""`kubesched simulate`."""
