"""The HTTP endpoints: their routes, who may call them, and the listeners.

The routes know nothing of TLS or of callers, so that they can also be added to another program's application.
They share the event loop with scheduling: whatever grows with the cluster goes through `paced`.
"""
