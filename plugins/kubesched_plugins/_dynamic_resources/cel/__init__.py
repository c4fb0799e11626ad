"""Evaluating a CEL selector on one device."""
