"""The parts of an answer, and how they look in a terminal and on a page."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

from kubesched.cli._output import printable, table

_ROWS = 20
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
body { max-width: 72rem; margin: 1.5rem auto; padding: 0 1.25rem; overflow-wrap: anywhere; }
h1 { font-size: 1.3rem; } h2 { font-size: 1.05rem; margin: 1.6rem 0 .4rem; } p { margin: .3rem 0; }
.verdict { font-size: 1.15rem; font-weight: 650; padding: .7rem 1rem; border-radius: 8px; }
.good { background: light-dark(#e4eefb, #1a2e47); } .bad { background: light-dark(#fdebdd, #422512); }
table { border-collapse: collapse; margin: .4rem 0; }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; vertical-align: top; }
tr { border-bottom: 1px solid #8884; }
td:not(:last-child), th { overflow-wrap: normal; } td:first-child { white-space: nowrap; }
.number { text-align: right; } section { overflow-x: auto; }
pre { padding: .7rem 1rem; border-radius: 8px; background: #8882; overflow-x: auto; }
"""


@dataclass(frozen=True)
class Verdict:
    text: str
    good: bool


@dataclass(frozen=True)
class Lines:
    heading: str
    lines: Sequence[str]
    commands: bool = False
    """Commands are never cut short."""


@dataclass(frozen=True)
class Table:
    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    numbers: Container[int] = ()


Block: TypeAlias = Verdict | Lines | Table


def as_text(blocks: Iterable[Block]) -> str:
    """Long lists are cut short."""
    return "\n\n".join("\n".join(_text(each)) for each in blocks if _has_content(each))


def as_page(title: str, blocks: Iterable[Block]) -> str:
    """With everything, and the verdict first. It has no script, and loads nothing."""
    shown = sorted(filter(_has_content, blocks), key=lambda each: not isinstance(each, Verdict))
    return "\n".join([
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>",
        *(f"<section>{''.join(_markup(each))}</section>" for each in shown),
        "</html>\n",
    ])  # fmt: skip


def _has_content(block: Block) -> bool:
    return isinstance(block, Verdict) or bool(block.rows if isinstance(block, Table) else block.lines)


def _text(block: Block) -> Iterator[str]:
    if isinstance(block, Verdict):
        yield printable(f"Verdict: {block.text}")
        return
    indent = "  " * bool(block.heading)
    yield from [printable(block.heading)] * bool(block.heading)
    if isinstance(block, Table):
        yield from table([block.columns, *block.rows[:_ROWS]], indent, right=block.numbers)
        rest = len(block.rows) - _ROWS
    else:
        shown = block.lines if block.commands else block.lines[:_ROWS]
        yield from (indent + printable(each) for each in shown)
        rest = len(block.lines) - len(shown)
    if rest > 0:
        yield f"{indent}and {rest:,} more; -o json and --html have all"


def _markup(block: Block) -> Iterator[str]:
    def safe(value: object) -> str:
        return escape(printable(str(value)))

    if isinstance(block, Verdict):
        yield f'<p class="verdict {"good" if block.good else "bad"}">Verdict: {safe(block.text)}</p>'
        return
    yield f"<h2>{safe(block.heading)}</h2>" * bool(block.heading)
    if isinstance(block, Table):
        yield "<table>"
        for tag, row in (("th", block.columns), *(("td", row) for row in block.rows)):
            starts = (
                f'<{tag} class="number">' if at in block.numbers else f"<{tag}>" for at in range(len(row))
            )
            yield "".join(
                [
                    "<tr>",
                    *(f"{start}{safe(cell)}</{tag}>" for start, cell in zip(starts, row, strict=True)),
                    "</tr>\n",
                ]
            )
        yield "</table>"
    elif block.commands:
        yield "<pre>{}</pre>".format("\n".join(map(safe, block.lines)))
    else:
        yield from (f"<p>{safe(each)}</p>\n" for each in block.lines)
