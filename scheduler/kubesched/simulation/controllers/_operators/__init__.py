"""Operators' kinds, which are described as data: `kinds.yaml`, and users' files of the same form."""

from kubesched.simulation.controllers._operators.description import Description, load_descriptions
from kubesched.simulation.controllers._operators.workload import OperatorWorkload

__all__ = ["Description", "OperatorWorkload", "load_descriptions"]
