"""What tests, the demo and benchmarks share."""
