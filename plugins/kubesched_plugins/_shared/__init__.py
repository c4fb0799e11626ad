"""Helpers that several plugins use. No plugin is defined here."""
