"""`make bench`. docs/performance.md describes the modes, the workloads and the figures."""
