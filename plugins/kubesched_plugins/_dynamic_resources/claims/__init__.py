"""Finding the claims of a pod, reserving them, and writing their status."""
