"""Listing and watching."""
