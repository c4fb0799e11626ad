"""Runs in which objects arrive and pods finish, in virtual time."""
