"""The page: one document with its style and scripts inside, which either holds its data or fetches it."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from string import Template

import msgspec
from aiohttp import web

from kubesched.engine._engine import Engine
from kubesched.objects import Manifest, Pod
from kubesched.service.page._batch import batch
from kubesched.service.page._overview import overview
from kubesched.service.page._pods import summary
from kubesched.service.page._source import Source

PAGE_PATH = "/debug/page"
MAX_PODS_IN_A_FILE = 10_000
_SCRIPTS = (
    *("shell/elements.js", "shell/address.js", "shell/server.js", "shell/status.js"),
    *("views/nodes.js", "views/pending.js", "views/decisions.js", "views/explanation.js", "views/pod.js"),
    *("views/batch.js", "views/verdict.js", "views/timing.js", "shell/main.js"),
)


def empty_page(status: int = 200, *, own_machine: bool = False) -> web.Response:
    """The same for every cluster. If its data is refused, it asks for a token or for the secret address."""
    headers = {"Content-Security-Policy": "frame-ancestors 'none'"}  # The rest is in the document.
    text = _document(None, "ui" if own_machine else "scheduler")
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)


async def page_file(engine: Engine, verdict: Manifest | None = None) -> str:
    """The page as one file that needs no server, for a simulation. Write it as UTF-8."""
    fields, jobs = await overview(Source(engine)), await batch(engine, engine.decider)
    # A simulation's time is not the clock's.
    for each in (fields, *fields["decisions"]):
        del each["time"]
    for each in jobs["gangs"]:
        del each["created"]
    pods = sorted(engine.reflectors[Pod].objects.values(), key=lambda pod: (bool(pod.node_name), pod.key))
    listed = [summary(engine, pod) for pod in pods[:MAX_PODS_IN_A_FILE]]
    stored = {"batch": jobs, "podList": listed, "unlistedPods": len(pods) - len(listed)}
    return _document({**fields, **stored, "role": "simulation", "verdict": verdict}, "none")


def _document(data: Manifest | None, server: str) -> str:
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        f"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; connect-src "
        + ("'none'" if data else "'self'")
    )
    # In JSON a "<" can only be inside a string. Without any, no text can end the element or start a comment.
    inert = msgspec.json.encode(data).decode().replace("<", r"\u003c")
    return Template(_asset("page.html")).substitute(
        policy=policy, style=style, script=script, data=inert, server=server
    )


@cache
def _asset(name: str) -> str:
    return files("kubesched.service.page").joinpath("assets", name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
