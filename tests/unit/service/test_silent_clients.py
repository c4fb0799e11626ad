"""Connections that send no complete request are closed. They go through a socket, so time is real."""

import asyncio
import os
import socket
import ssl

import pytest

from kubesched.service import _server
from kubesched.service._tls import TlsPolicy, self_signed
from tests.support.controlplane import free_port

HALF = b"GET /livez HTTP/1.1\r\nHost: localhost\r\n"


def fall_silent(port, tls, sent):
    """Return once the server has closed the socket. Its close_notify is never answered."""
    client = socket.create_connection(("127.0.0.1", port), 5)
    if tls:
        trust = ssl.create_default_context()
        trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
        client = trust.wrap_socket(client)
    with client, socket.socket(fileno=os.dup(client.fileno())) as raw:
        client.sendall(sent)
        raw.settimeout(5)
        while raw.recv(4096):
            pass


@pytest.mark.parametrize(
    ("serves_tls", "speaks_tls", "sent"),
    [(False, False, HALF), (True, False, b""), (True, True, b""), (True, True, HALF + b"\r\n" + HALF)],
    ids=["half a request", "no handshake", "no request", "half a second request"],
)
async def test_a_silent_client_is_hung_up_on(monkeypatch, serves_tls, speaks_tls, sent):
    monkeypatch.setattr(_server, "_IDLE_SECONDS", 0.1)
    monkeypatch.setattr(_server, "_TLS_CLOSE_SECONDS", 0.1)
    monkeypatch.setattr(_server, "_HANDSHAKE_SECONDS", 3 if speaks_tls else 0.1)
    tls = self_signed("127.0.0.1", TlsPolicy(ssl.TLSVersion.TLSv1_2, [])) if serves_tls else None
    async with _server.listening([], "127.0.0.1", port := free_port(), tls=tls):
        await asyncio.to_thread(fall_silent, port, speaks_tls, sent)  # Raises TimeoutError otherwise.
