"""An extender on loopback whose replies a test chooses."""

import inspect
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer


class FakeExtender:
    def __init__(self, replies):
        self.replies = replies
        self.asked = defaultdict(list)
        """By verb, the body of each request."""
        self.certificates = []
        self.url = ""

    def entry(self, **fields):
        """For a configuration's `extenders`."""
        verbs = {f"{verb}Verb": verb for verb in self.replies}
        return {"urlPrefix": self.url, "weight": 1, "nodeCacheCapable": True, **verbs, **fields}

    async def _answer(self, request):
        verb, body = request.match_info["verb"], await request.json()
        self.asked[verb].append(body)
        self.certificates.append(request.transport.get_extra_info("peercert"))
        reply = self.replies[verb]
        reply = reply(body) if callable(reply) else reply
        reply = await reply if inspect.iscoroutine(reply) else reply
        return reply if isinstance(reply, web.Response) else web.json_response(reply)


@asynccontextmanager
async def extender(*, ssl=None, **replies):
    """Each verb's reply is JSON, or a function of the request that gives JSON or a Response."""
    fake, app = FakeExtender(replies), web.Application()
    app.add_routes([web.post("/scheduler/{verb}", fake._answer)])
    server = TestServer(app, host="127.0.0.1")
    await server.start_server(ssl=ssl)
    try:
        fake.url = str(server.make_url("/scheduler"))
        yield fake
    finally:
        await server.close()
