"""Stand-ins for the controllers that create pods and their claims."""
