"""Following the API server's version while the scheduler runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from kubesched.config._errors import InputError
from kubesched.config._gates import Version
from kubesched.config._versions import Emulation, dotted, emulate
from kubesched.engine._engine import Engine

logger = logging.getLogger(__name__)

_POLL_SECONDS = 10
# During a rolling upgrade old and new servers answer by turns, so one older answer is no rollback.
_POLLS_TO_GO_BACK = 6
_RETRY_SECONDS = 60


def server_emulation(version: Version | None) -> Emulation:
    if version is None:
        logger.warning("The API server names no version that can be read; set the emulated version")
        return Emulation()
    return emulate(version, "the API server")


async def follow_upgrades(
    engine: Engine, ask: Callable[[], Awaitable[Version | None]], seen: Version | None
) -> None:
    """Switch the engine whenever the server's version differs from the one last `seen`, until cancelled."""
    wanted, older_answers, failure = Emulation(engine.version), 0, ""
    while True:
        await asyncio.sleep(_RETRY_SECONDS if failure else _POLL_SECONDS)
        try:
            answer = await ask()
        except InputError:  # The watches report an outage.
            continue
        older_answers = older_answers + 1 if answer and seen and answer < seen else 0
        if answer and answer != seen and older_answers in (0, _POLLS_TO_GO_BACK):
            seen, wanted, older_answers = answer, server_emulation(answer), 0
        failure = "" if wanted.version == engine.version else await _switch(engine, wanted, failure)


async def _switch(engine: Engine, wanted: Emulation, last_failure: str) -> str:
    """Returns why it failed, or the empty string. The same failure is logged once."""
    try:
        await engine.reconfigure(version=wanted.version)
    except InputError as error:
        if str(error) != last_failure:
            logger.error("Still deciding as %s, and not as %s: %s", dotted(engine.version), wanted, error)
        return str(error)
    logger.info("Now deciding as %s", wanted)
    return ""
