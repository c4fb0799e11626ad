"""Kubeconfigs, and what they can name: credential plugins, proxies and small servers on loopback."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager, suppress

from aiohttp.test_utils import RawTestServer

EXEC_V1 = "client.authentication.k8s.io/v1"
ENVIRONMENT = "KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"


def isolate(monkeypatch, home):
    """Keep the machine's own kubeconfig and proxies out of a test."""
    monkeypatch.setenv("HOME", str(home))
    for name in ENVIRONMENT:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


def document(cluster, user, name="main", **context):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
        "current-context": name,
    }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content, default=str)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def inline(file):
    return base64.b64encode(file.read_bytes()).decode()


def jwt(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


class Plugin:
    """A credential plugin that prints what it was last told to, and keeps what it was asked."""

    def __init__(self, path, version=EXEC_V1, script="", **status):
        self.path, self._version = path, version
        write(
            path,
            f'#!/bin/sh\nprintf "%s\\n" "$KUBERNETES_EXEC_INFO" >> "$0.asked"\n{script}\ncat "$0.json"\n',
        )
        path.chmod(0o755)
        self.answer(**status)

    def answer(self, **status):
        reply = {"apiVersion": self._version, "kind": "ExecCredential", "status": status}
        write(self.path.with_suffix(".json"), reply)

    def asked(self):
        log = self.path.with_suffix(".asked")
        return [json.loads(line) for line in log.read_text().splitlines() if line] if log.exists() else []

    def user(self, **fields):
        usual = {"apiVersion": self._version, "command": str(self.path), "interactiveMode": "Never"}
        return {"exec": usual | fields}


@asynccontextmanager
async def serving(handle, tls=None):
    """Gives the URL."""
    server = RawTestServer(handle, host="127.0.0.1")
    await server.start_server(ssl=tls)
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.port}"
    finally:
        await server.close()


@asynccontextmanager
async def tunnel(port, tls=None):
    """A SOCKS5 and CONNECT proxy that leads to that port on loopback, whatever is asked for.

    Gives its address, and the host and `user:password` of each connection.
    """
    seen, handlers = [], []

    async def counted(reader):
        return (await reader.readexactly((await reader.readexactly(1))[0])).decode()

    async def socks(reader, writer):
        login = ""
        if "\x02" in await counted(reader):
            writer.write(b"\x05\x02")
            await reader.readexactly(1)
            login = f"{await counted(reader)}:{await counted(reader)}"
        writer.write(b"\x01\x00" if login else b"\x05\x00")
        named = (await reader.readexactly(4))[3] == 3
        host = await counted(reader) if named else ".".join(map(str, await reader.readexactly(4)))
        await reader.readexactly(2)
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, login

    async def connect(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        login = base64.b64decode(head.partition(" Basic ")[2].partition("\r")[0]).decode()
        return head.split()[1].rpartition(":")[0], login

    async def pump(source, sink):
        try:
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    sink.write(data)
        finally:
            sink.close()

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        seen.append(await (socks if await reader.readexactly(1) == b"\x05" else connect)(reader, writer))
        upstream = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, upstream[1]), pump(upstream[0], writer))

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls) as listener:
        yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}", seen
        await asyncio.gather(*handlers)
