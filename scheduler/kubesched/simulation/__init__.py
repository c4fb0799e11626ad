"""Manifests in, the real engine on the in-memory cluster, a report out."""
