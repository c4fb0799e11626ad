"""Who may call the endpoints."""
