"""Stand-ins for the controllers that make pods, claims and volumes."""
