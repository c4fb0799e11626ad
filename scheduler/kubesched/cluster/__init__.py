"""The `Cluster` interface, over HTTP and in memory, and its users: reflectors, the dispatcher and Events."""
