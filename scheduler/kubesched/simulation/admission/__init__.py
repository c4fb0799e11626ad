"""What the API server does to an object on its way in."""
