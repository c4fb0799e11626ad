"""Fitting text and tables to a width."""

import textwrap
from collections.abc import Iterator, Sequence

from kubesched.cli._output import printable

_INDENT = "  "
_MIN_WIDTH, _MAX_WIDTH = 60, 140


class Layout:
    def __init__(self, width: int, lines: int | None) -> None:
        """An entry that takes more than `lines` is cut short."""
        self.width, self._lines = max(_MIN_WIDTH, min(width, _MAX_WIDTH)), lines

    def text(self, text: str) -> Iterator[str]:
        yield from self._wrap(text, self.width, self._lines and max(self._lines, 2))

    def rows(
        self, rows: Sequence[Sequence[str]], *, right: int = 0, gap: str = "  ", extras: Sequence[str] = ()
    ) -> Iterator[str]:
        """The last column wraps, and gains a row's extra if there is room. The first `right` are numbers."""
        heads = [[_shortened(cell, self.width * 2 // 5) for cell in row[:-1]] for row in rows]
        widths = [max(map(len, column)) for column in zip(*heads, strict=True)]
        for number, (head, row) in enumerate(zip(heads, rows, strict=True)):
            cells = (
                cell.rjust(widths[at]) if at < right else cell.ljust(widths[at])
                for at, cell in enumerate(head)
            )
            start = _INDENT + "".join(cell + gap for cell in cells)
            room = self.width - len(start)
            lines = self._wrap(row[-1], room, self._lines) or [""]
            if extras and len(longer := f"{lines[-1]} {printable(extras[number])}".rstrip()) <= room:
                lines[-1] = longer
            yield start + lines[0]
            yield from (" " * len(start) + line for line in lines[1:])

    def numbers(self, rows: Sequence[Sequence[str]], name_column: int) -> Iterator[str]:
        """A table of numbers, with one column of names, which give way if it is too wide."""
        cells = [[*map(printable, row)] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        excess = sum(widths) + 2 * len(widths) - self.width
        widths[name_column] = max(widths[name_column] - max(excess, 0), min(widths[name_column], 12))
        for row in cells:
            line = (
                _shortened(cell, width).ljust(width) if at == name_column else cell.rjust(width)
                for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            yield (_INDENT + "  ".join(line)).rstrip()

    @staticmethod
    def _wrap(text: str, width: int, lines: int | None) -> list[str]:
        text = printable(text[: width * (lines + 1)] if lines else text)
        return textwrap.wrap(text, width, break_on_hyphens=False, max_lines=lines, placeholder=" ...")


def _shortened(name: str, width: int) -> str:
    """Generated names differ at the end."""
    name, head = printable(name), (width - 3) // 3
    return name if len(name) <= width else f"{name[:head]}...{name[head + 3 - width :]}"
