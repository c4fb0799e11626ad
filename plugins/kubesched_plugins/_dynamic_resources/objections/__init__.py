"""What the plugin tells `explain`."""
