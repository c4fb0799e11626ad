"""The scheduling loop, the binding cycle, failure handling, profiles and extenders. It names no plugin."""
