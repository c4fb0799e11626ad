"""The functions that Kubernetes adds to CEL. Those named with `_` serve the rules in `rewrite`."""
