"""The fewest or cheapest new nodes with which everything fits."""
