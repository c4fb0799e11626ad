"""Reading manifests and live clusters."""
