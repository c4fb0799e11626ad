"""Fitting text and tables to a width."""

import textwrap
from collections.abc import Container, Iterator, Sequence
from itertools import zip_longest

from kubesched.cli._output import printable, table

_INDENT = "  "
_MIN_WIDTH, _MAX_WIDTH = 60, 140
_MIN_NAME_WIDTH = 12


class Formatter:
    def __init__(self, width: int, max_lines: int | None) -> None:
        """A paragraph or table row that needs more than `max_lines` is truncated."""
        self.width, self._max_lines = max(_MIN_WIDTH, min(width, _MAX_WIDTH)), max_lines

    def text(self, text: str) -> list[str]:
        return self._wrap(text, self.width, self._max_lines and max(self._max_lines, 2))

    def rows(
        self,
        rows: Sequence[Sequence[str]],
        *,
        right: Container[int] = (),
        gap: int = 2,
        extras: Sequence[str] = (),
    ) -> Iterator[str]:
        """A table whose last column wraps. Each row's entry in `extras` is appended if there is room."""
        heads = [[_shortened(cell, self.width * 2 // 5) for cell in row[:-1]] for row in rows]
        start = len(_INDENT) + sum(max(map(len, column)) + gap for column in zip(*heads, strict=True))
        room, cells = self.width - start, []
        for head, row, extra in zip_longest(heads, rows, extras, fillvalue=""):
            lines = self._wrap(row[-1], room, self._max_lines) or [""]
            if len(longer := f"{lines[-1]} {printable(extra)}".rstrip()) <= room:
                lines[-1] = longer
            cells += [[*head, lines[0]], *([""] * len(head) + [line] for line in lines[1:])]
        yield from table(cells, _INDENT, right=right, gap=gap)

    def two_texts(self, rows: Sequence[Sequence[str]], *, right: Container[int] = ()) -> list[str]:
        """A table whose last two columns share what is left of the width, and wrap."""
        heads = [[_shortened(cell, self.width // 4) for cell in row[:-2]] for row in rows]
        taken = sum(max(map(len, column)) + 2 for column in zip(*heads, strict=True))
        room = max(self.width - len(_INDENT) - taken - 2, 2 * _MIN_NAME_WIDTH)
        first, second = (max(len(printable(row[column])) for row in rows) for column in (-2, -1))
        first = min(first, max(room * 3 // 5, room - second))
        cells = []
        for head, row in zip(heads, rows, strict=True):
            texts = (
                self._wrap(text, width, self._max_lines)
                for text, width in ((row[-2], first), (row[-1], room - first))
            )
            for number, pair in enumerate([*zip_longest(*texts, fillvalue="")] or [("", "")]):
                cells.append([*([""] * len(head) if number else head), *pair])
        return table(cells, _INDENT, right=right)

    def numbers(self, rows: Sequence[Sequence[str]], name_column: int) -> list[str]:
        """A table of numbers with one column of names, which are shortened if the table is too wide."""
        others = [column for column in range(len(rows[0])) if column != name_column]
        taken = sum(max(len(printable(row[column])) for row in rows) + 2 for column in others)
        room = max(self.width - len(_INDENT) - taken, _MIN_NAME_WIDTH)
        cells = [
            [cell if at in others else _shortened(cell, room) for at, cell in enumerate(row)] for row in rows
        ]
        return table(cells, _INDENT, right=others)

    @staticmethod
    def _wrap(text: str, width: int, lines: int | None) -> list[str]:
        text = printable(text[: width * (lines + 1)] if lines else text)
        return textwrap.wrap(text, width, break_on_hyphens=False, max_lines=lines, placeholder=" ...")


def _shortened(name: str, width: int) -> str:
    """Cut out the middle, because generated names differ at the end."""
    name, head = printable(name), (width - 3) // 3
    return name if len(name) <= width else f"{name[:head]}...{name[head + 3 - width :]}"
