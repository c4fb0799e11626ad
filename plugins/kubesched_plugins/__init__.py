"""The built-in plugins. They use only kubesched's public API, and are found through its entry point."""
