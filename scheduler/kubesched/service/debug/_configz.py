"""`/configz`: the configuration in force, less its secrets."""

import re
from typing import Any

from aiohttp import web

from kubesched.config._versions import dotted
from kubesched.config.v1._writing import effective
from kubesched.engine._engine import Engine

_HIDDEN = "REDACTED"
_SECRET_FIELD = re.compile(
    r"token|secret|passw(or)?d|passphrase|credential|authorization|(api|access|private)[-_]?key|^keyData$",
    re.IGNORECASE,
)
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUERY_PARAMETER = re.compile(r"(?<=[?&])([^=&?\s]+)=[^&\s]*")


def configz_routes(engine: Engine) -> list[web.RouteDef]:
    async def configz(request: web.Request) -> web.Response:
        arguments = [engine.profiles[each.scheduler_name].spec.arguments for each in engine.config.profiles]
        document = effective(engine.config, arguments, engine.gates, engine.version)
        return web.json_response(
            {"componentconfig": without_secrets(document), "emulatedVersion": dotted(engine.version)}
        )

    return [web.get("/configz", configz)]


def without_secrets(value: Any) -> Any:
    """Plugins' arguments can be anything, so a field is judged by its name, and a URL by its parts."""
    if isinstance(value, dict):
        return {
            name: _HIDDEN if item and _SECRET_FIELD.search(name) else without_secrets(item)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, str):
        return _QUERY_PARAMETER.sub(_parameter, _USER_IN_URL.sub(_HIDDEN, value))
    return value


def _parameter(match: re.Match[str]) -> str:
    return f"{match[1]}={_HIDDEN}" if _SECRET_FIELD.search(match[1]) else match[0]
