"""What plugin authors test with: short builders, and the real engine on an in-memory cluster."""

from kubesched.testing._builders import node, pod
from kubesched.testing._harness import Harness, explain, schedule

__all__ = ["Harness", "explain", "node", "pod", "schedule"]
