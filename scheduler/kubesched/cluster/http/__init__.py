"""`Cluster` on a real API server: requests, credentials and connections."""
