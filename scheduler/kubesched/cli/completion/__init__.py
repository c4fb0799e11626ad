"""`kubesched completion`, and the answers that its scripts and kubectl ask for."""
