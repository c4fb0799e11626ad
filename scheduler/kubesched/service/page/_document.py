"""The page: one document with its style and scripts inside, which either holds its data or fetches it."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from string import Template

import msgspec
from aiohttp import web

from kubesched.dry_run._report import DryRunReport
from kubesched.engine._engine import Engine
from kubesched.objects import Manifest
from kubesched.service._pacing import stream_json
from kubesched.service.page._overview import overview

PAGE_PATH = "/debug/page"
_SCRIPTS = ("elements.js", "nodes.js", "pending.js", "decisions.js", "verdict.js", "timing.js", "main.js")


def page_routes(engine: Engine, dry_run: DryRunReport | None = None) -> list[web.RouteDef]:
    async def page(request: web.Request) -> web.Response:
        return empty_page()

    async def data(request: web.Request) -> web.StreamResponse:
        fields = await overview(engine, dry_run)
        return await stream_json(request, {**fields, "decisions": iter(fields["decisions"])})

    return [web.get(PAGE_PATH, page, allow_head=False), web.get(f"{PAGE_PATH}.json", data, allow_head=False)]


def empty_page(status: int = 200) -> web.Response:
    """The same for every cluster. It asks for a token if its data is refused."""
    headers = {"Content-Security-Policy": "frame-ancestors 'none'"}  # The rest is in the document.
    return web.Response(text=_document(None), status=status, content_type="text/html", headers=headers)


async def page_file(engine: Engine, verdict: Manifest | None = None) -> str:
    """The page as one file that needs no server, for a simulation. Write it as UTF-8."""
    fields = await overview(engine)
    for decision in fields["decisions"]:  # A simulation's time is not the clock's.
        del decision["time"]
    return _document({**fields, "role": "simulation", "verdict": verdict})


def _document(data: Manifest | None) -> str:
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        f"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; connect-src "
        + ("'none'" if data else "'self'")
    )
    # In JSON a "<" can only be inside a string. Without any, no text can end the element or start a comment.
    inert = msgspec.json.encode(data).decode().replace("<", r"\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=inert)


@cache
def _asset(name: str) -> str:
    return files("kubesched.service.page").joinpath("assets", name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
