"""The seam on a real API server: kubeconfig, credentials and connections."""
