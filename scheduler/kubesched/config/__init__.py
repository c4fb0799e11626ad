"""Reading configuration: its pydantic models, defaults, validation and feature gates."""
