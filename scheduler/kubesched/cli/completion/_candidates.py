"""What may come next on a command line, in the format that kubectl expects of its plugins."""

import argparse
from collections.abc import Iterator, Sequence

_FILES, _NO_FILES = ":0", ":4"


def completions(parser: argparse.ArgumentParser, words: Sequence[str]) -> list[str]:
    """A line for each candidate for the last word, with its help after a tab. Then whether files will do."""
    *before, last = words or [""]
    for word in before:
        parser = next((it.choices[word] for it in _commands(parser) if word in it.choices), parser)
    flag, equals, value = last.partition("=")
    if equals and flag.startswith("-"):
        before, last = [flag], value
    taking = parser._option_string_actions.get(before[-1]) if before else None
    if taking and taking.nargs != 0 and (equals or taking.nargs != "?") and not last.startswith("-"):
        found = [(str(each), "") for each in taking.choices or ()]
    else:
        found = [*(_flags(parser) if last.startswith("-") else _positionals(parser))]
    lines = [f"{word}\t{help}".rstrip() for word, help in found if word.startswith(last)]
    return [*lines, _NO_FILES if found else _FILES]


def _commands(parser: argparse.ArgumentParser) -> "list[argparse._SubParsersAction[argparse.ArgumentParser]]":
    return [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]


def _flags(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    for flag, action in parser._option_string_actions.items():
        if action.help != argparse.SUPPRESS:
            yield flag, (action.help or "") % vars(action)


def _positionals(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    summaries = {each.dest: each.help or "" for it in _commands(parser) for each in it._choices_actions}
    for action in parser._get_positional_actions():
        yield from ((str(each), summaries.get(each, "")) for each in action.choices or ())
