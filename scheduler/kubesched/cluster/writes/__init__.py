"""Requests that change the cluster: the dispatcher, Events and the Lease."""
