"""Choosing nodes to do without. Arithmetic proposes and gives a bound, and the scheduler judges."""
