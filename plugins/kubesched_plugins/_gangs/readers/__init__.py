"""One module for each project whose groups are read."""
