"""Proving who we are and checking who the server is: tokens, certificates and credential plugins."""
