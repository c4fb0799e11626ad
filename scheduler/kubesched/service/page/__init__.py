"""The page, and the data that it asks for. That format is private to the page, and may change."""
