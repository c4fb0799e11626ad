"""Reading a whole list, page by page, from a server that throttles, fails or expires continue tokens."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from itertools import count

from kubesched.cluster._seam import Cluster, Page
from kubesched.framework._handle import ApiError
from kubesched.objects import Object

_RETRY_DELAYS = (0.25, 0.5, 1.0, 2.0)
_MAX_RETRY_AFTER = 30.0
_RESTARTS = 2  # `ApiServer` asks for larger pages each time, and the last time for everything at once.


async def pages(
    cluster: Cluster,
    kind: type[Object],
    *,
    max_throttled: float = 10,
    on_retry: Callable[[ApiError], object] = lambda error: None,
) -> AsyncGenerator[tuple[Page, bool], None]:
    """Each page, and whether it is the first. Raises ApiError rather than end early.

    When a continue token expires, a first page comes again: discard the earlier ones. The server's offer to
    continue from a newer version is no use, since no watch could bring the earlier pages up to date.

    The next page is fetched meanwhile, so use it with `aclosing`.
    """

    def ask(token: str) -> asyncio.Task[Page]:
        return asyncio.create_task(_page(cluster, kind, token, max_throttled, on_retry), name="list a page")

    token, restarts, asked = "", 0, None
    try:
        while True:
            try:
                page = await (asked or _page(cluster, kind, token, max_throttled, on_retry))
            except ApiError as error:
                if error.status != 410 or not token or restarts == _RESTARTS:
                    raise
                token, restarts, asked = "", restarts + 1, None
                continue
            first, token = not token, page.token
            asked = ask(token) if token else None  # The server encodes it while the caller decodes this one.
            yield page, first
            if not token:
                return
    finally:
        if asked:
            asked.cancel()
            await asyncio.gather(asked, return_exceptions=True)


async def _page(
    cluster: Cluster,
    kind: type[Object],
    token: str,
    max_throttled: float,
    on_retry: Callable[[ApiError], object],
) -> Page:
    delays, throttled = iter(_RETRY_DELAYS), count(1)
    while True:
        try:
            return await cluster.list(kind, token)
        except ApiError as error:
            delay = None
            if error.status == 429 and next(throttled) <= max_throttled:
                delay = 1.0
            elif error.status >= 500 or (error.status == 0 and token):  # An unreachable server fails fast.
                delay = next(delays, None)
            if delay is None:
                raise
            on_retry(error)
            await asyncio.sleep(min(error.retry_after or delay, _MAX_RETRY_AFTER))
