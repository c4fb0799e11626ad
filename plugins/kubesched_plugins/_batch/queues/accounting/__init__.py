"""What each queue has, what it is entitled to, and whether it may take on more."""
