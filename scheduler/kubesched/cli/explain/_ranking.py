"""The nodes that a pod fits, with each plugin's score."""

from collections.abc import Iterator

from kubesched.cli.explain._formatter import Formatter
from kubesched.explanation._explanation import Explanation

_GAP = 2
_NAME_WIDTH = 20  # Plugin names are abbreviated if node names would get fewer columns than this.


def ranks(answer: Explanation) -> dict[str, int]:
    """Each feasible node's rank, best first. Equal scores share a rank."""
    totals = {name: verdict.score or 0 for name, verdict in answer.nodes.items() if verdict.feasible}
    names = sorted(totals, key=lambda name: (-totals[name], name != answer.bound_to, name != answer.node))
    first: dict[int, int] = {}
    return {name: first.setdefault(totals[name], place) for place, name in enumerate(names, 1)}


def ranking(answer: Explanation, formatter: Formatter, limit: int) -> Iterator[str]:
    place = ranks(answer)
    if len(place) < 2:  # A single feasible node is not scored.
        return
    shown = list(dict.fromkeys([*list(place)[:limit], *filter(place.__contains__, [answer.bound_to or ""])]))
    scores = [answer.nodes[name].scores or {} for name in shown]
    differing = [plugin for plugin in scores[0] if len({each[plugin] for each in scores}) > 1]
    needed = sum(len(each) + _GAP for each in ("", "RANK", "SCORE", *differing))
    fits = needed + min(_NAME_WIDTH, max(map(len, shown))) + _GAP <= formatter.width
    headings = differing if fits else _initials(differing)
    rows = [
        (
            f"{place[name]:,}",
            name + " *" * (name == answer.bound_to),
            str(sum(own.values())),
            *(str(own[each]) for each in differing),
        )
        for name, own in zip(shown, scores, strict=True)
    ]
    yield from formatter.numbers([("RANK", "NODE", "SCORE", *headings), *rows], name_column=1)
    if rest := len(place) - len(shown):
        yield f"  and {rest:,} more"
    if not fits:
        yield from formatter.rows([(", ".join(map("=".join, zip(headings, differing, strict=True))),)])
    if same := [f"{plugin} {score}" for plugin, score in scores[0].items() if plugin not in differing]:
        yield from formatter.rows([(f"The same on these: {', '.join(same)}",)])


def scores_of(answer: Explanation, name: str, formatter: Formatter) -> Iterator[str]:
    """One node's scores, next to those of the best node."""
    names = list(dict.fromkeys((name, next(iter(ranks(answer))))))
    scores = [answer.nodes[each].scores or {} for each in names]
    if scores[0]:
        rows = [(plugin, *(str(own[plugin]) for own in scores)) for plugin in scores[0]]
        total = ("Total", *(str(sum(own.values())) for own in scores))
        yield from formatter.numbers(
            [("PLUGIN", "SCORE", "BEST NODE")[: len(total)], *rows, total], name_column=0
        )


def _initials(plugins: list[str]) -> list[str]:
    short = ["".join(filter(str.isupper, plugin))[:4] or plugin[:4] for plugin in plugins]
    return [each + str(number) * (short.count(each) > 1) for number, each in enumerate(short, 1)]
