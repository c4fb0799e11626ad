"""Markdown tables, printed a row at a time so that a long run shows its progress."""

import numpy as np


def heading(caption, *columns):
    print(f"\n{caption}\n")
    row(*columns)
    print(f"|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figure(value):
    """Three digits are more than any of these measurements has."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def ms(seconds):
    return f"{figure(seconds * 1000)} ms"


def ratio(value, base):
    return f"{figure(value / base)}x" if base else "-"


def percentiles(samples, weights=None):
    """The median and the 99th."""
    return np.percentile(samples, (50, 99), weights=weights, method="inverted_cdf").tolist()
