"""The questions that `simulate` answers, and its report."""
