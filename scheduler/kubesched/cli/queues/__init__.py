"""`kubesched queues`."""
