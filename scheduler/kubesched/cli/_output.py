"""Text for people, and JSON for programs."""

import io
import os
import sys
from collections.abc import Container, Sequence

import msgspec

from kubesched.config._errors import counted as counted
from kubesched.config._errors import some as some

SEVERITY_HEADINGS = {
    "error": "What is wrong",
    "risk": "What is at risk",
    "not-simulated": "What was not simulated",
}
_STYLES = {
    r"^ *[A-Z]+( [A-Z]+)*(  +[A-Z]+( [A-Z]+)*)+.*$": "bold",  # A table's headings.
    r"^(Why not|Nearest misses|What (is|was|you) |Against ).*$": "bold",
    r"^(Any one of these|No single change|Or these).*$|(?<=^Verdict: )Fits\.$": "bold green",
    r"\A\S+ goes to [^\s,]+": "bold green",
    r"^(No scheduler has taken|Hidden from you|Warning:).*$|(?<=^Verdict: )Fits,.*$": "yellow",
    r"\A\S+ (fits no|stays pending|cannot be judged).*$|(?<=^Verdict: )(Does not|Fails).*$": "bold red",
    r"^[\d,]+ pods? (pending|not created).*$|FailedCreate": "bold red",
    r"(?<=^  )\[[a-z-]+\]": "cyan",  # A problem's code.
}


def print_json(value: object) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8 in every locale.
    print(msgspec.json.format(msgspec.json.encode(value), indent=1).decode())


def print_yaml(value: object) -> None:
    import yaml

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    yaml.dump(msgspec.to_builtins(value), sys.stdout, dumper, sort_keys=False)


def print_coloured(text: str) -> None:
    """Verdicts and headings stand out on a terminal, unless NO_COLOR is set. The words stay the same."""
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        print(text)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(f"(?m){pattern}", style)
    Console().print(styled, soft_wrap=True)


def printable(text: str) -> str:
    """Escape newlines and control characters, which users' names and messages may contain."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def table(
    rows: Sequence[Sequence[object]], indent: str = "", *, right: Container[int] = (), gap: int = 2
) -> list[str]:
    """One line for each row, however long. The columns numbered in `right` are right-aligned."""
    from rich.console import Console  # Imported here, so that `run` and `-o json` never load rich.
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, gap))
    for column in range(len(rows[0]) if rows else 0):
        grid.add_column(justify="right" if column in right else "left", no_wrap=True)
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))  # A plain str would be read as markup.
    lines = Console(width=sys.maxsize, height=len(rows)).render_lines(grid, pad=False)
    return [(indent + "".join(segment.text for segment in line)).rstrip() for line in lines]
