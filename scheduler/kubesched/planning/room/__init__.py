"""The fewest moves after which a pending pod or gang fits."""
