"""The v1 configuration, which the engine runs on: schema, defaults and validation."""
