"""The waits and the utilisation of a timed run, for people."""

from collections.abc import Iterator, Sequence

from kubesched.cli._output import table
from kubesched.simulation.timeline._statistics import Timing, Waits

_ROWS = 20
_PERIODS = 6


def timing_paragraphs(timing: Timing) -> Iterator[list[str]]:
    heading = ("JOBS", "MEAN WAIT", "MEDIAN", "P95", "LONGEST", "NEVER STARTED")
    for title, rows in _breakdowns(timing):
        shown = sorted(rows, key=lambda each: -(each.mean or 0)) if len(rows) > _ROWS else rows
        cells = [
            (
                each.name,
                f"{each.jobs:,}",
                *map(span, (each.mean, each.median, each.p95, each.longest)),
                f"{each.never_started:,}",
            )
            for each in shown[:_ROWS]
        ]
        yield [*table([(title, *heading), *cells]), *_more(len(rows))] if rows else []
    ends = [f"TO {span(timing.seconds * (each + 1) / _PERIODS)}" for each in range(_PERIODS)]
    series = [
        *(
            (each.resource, f"{each.mean:.0%}", *(f"{share:.0%}" for share in _means(each.series)))
            for each in timing.utilisation
        ),
        ("waiting pods", *(f"{each:,.1f}" for each in _overall_and_means(timing.waiting_pods))),
    ]
    yield [*table([("UTILISATION", "MEAN", *ends), *series])] if timing.seconds else []


def timing_measures(timing: Timing) -> dict[str, str]:
    """Rows for the comparison's first table."""
    return {
        "Length of the run": span(timing.seconds),
        "Mean wait": span(timing.waits.mean),
        **{f"Mean {each.resource} requested": f"{each.mean:.0%}" for each in timing.utilisation},
    }


def compared_waits(names: Sequence[str], timings: Sequence[Timing]) -> Iterator[list[str]]:
    for sides in zip(*map(_breakdowns, timings), strict=True):
        by_name = [{each.name: each for each in rows} for _, rows in sides]
        keys = list({key: None for side in by_name for key in side})
        heading = [
            ("", *(each for name in names for each in (name, "", ""))),
            (sides[0][0], *("MEAN WAIT", "P95", "NEVER STARTED") * len(names)),
        ]
        rows = [
            (key, *(cell for side in by_name for cell in _figures(side.get(key)))) for key in keys[:_ROWS]
        ]
        yield [*table([*heading, *rows]), *_more(len(keys))] if rows else []


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, length, least in (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 1)):
        if seconds >= length * least:
            return f"{seconds / length:,.1f}{unit}"
    return f"{seconds:.0f}s"


def _breakdowns(timing: Timing) -> list[tuple[str, list[Waits]]]:
    return [("QUEUE", timing.waits_by_queue), (f"SIZE IN {timing.sized_by}", timing.waits_by_size)]


def _figures(waits: Waits | None) -> tuple[str, ...]:
    return (span(waits.mean), span(waits.p95), f"{waits.never_started:,}") if waits else ("-",) * 3


def _more(rows: int) -> list[str]:
    return [f"and {rows - _ROWS:,} more"] * (rows > _ROWS)


def _means(series: Sequence[float]) -> list[float]:
    step = len(series) // _PERIODS
    return [sum(series[at : at + step]) / step for at in range(0, len(series), step)] if step else []


def _overall_and_means(series: Sequence[float]) -> list[float]:
    return [sum(series) / max(len(series), 1), *_means(series)]
