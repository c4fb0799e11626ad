"""Kubeconfigs, read as kubectl reads them.

kubernetes-asyncio's loader merges files in another order, ignores impersonation, and tells a credential
plugin nothing about the cluster.
"""
