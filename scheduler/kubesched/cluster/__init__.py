"""The one I/O seam, real and in memory, and what is built on it: reflectors, the dispatcher and Events."""
