"""Reading a list that is too large to decode in one turn of the event loop."""

import asyncio
import json
import re
from collections.abc import AsyncIterable

_ITEMS = re.compile(r'"items"\s*:\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")
_BYTEWISE = "latin-1"  # One character for each byte, so a chunk may end inside a UTF-8 sequence.


async def split_items(chunks: AsyncIterable[bytes]) -> tuple[bytes, list[bytes]]:
    """The list's JSON with `items` emptied, and each item's JSON. A list cut short stays invalid."""
    head, rest, items = "", "", list[bytes]()
    decoder = json.JSONDecoder()
    async for chunk in chunks:
        rest += chunk.decode(_BYTEWISE)
        if not head and (found := _ITEMS.search(rest)):
            head, rest = rest[: found.end()], rest[found.end() :]
        done = 0
        while head and (gap := _SEPARATOR.match(rest, done)) and rest.startswith("{", gap.end()):
            try:
                _, done = decoder.raw_decode(rest, gap.end())
            except ValueError:
                break  # The rest of this item is yet to come.
            items.append(rest[gap.end() : done].encode(_BYTEWISE))
        rest = rest[done:]
        await asyncio.sleep(0)  # Buffered data would not yield by itself.
    return (head + rest).encode(_BYTEWISE), items
