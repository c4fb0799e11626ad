"""The port of `kubesched ui`. tests/integration/test_ui.py runs the command."""

import socket
from contextlib import AsyncExitStack

import pytest
from yarl import URL

from kubesched.cli.ui import _command
from kubesched.config._errors import InputError
from kubesched.service.page._source import Source
from tests.support.rig import watching


async def test_only_the_usual_port_gives_way_to_a_free_one(monkeypatch):
    async with watching() as rig, AsyncExitStack() as stack:

        async def serve(port):
            return URL(await _command._serve(stack, Source(rig.engine, context="c"), rig.cluster, port))

        with socket.create_server(("127.0.0.1", 0)) as taken:
            monkeypatch.setattr(_command, "USUAL_PORT", usual := taken.getsockname()[1])
            assert (await serve(None)).port not in (usual, 0)
            with pytest.raises(InputError, match=f"cannot listen on port {usual}"):
                await serve(usual)
        address = await serve(None)
        assert (address.host, address.port) == ("127.0.0.1", usual)
