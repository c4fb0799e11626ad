"""Running the real engine on an in-memory cluster that is built from manifests."""
