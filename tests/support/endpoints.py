"""Calling a scheduler's endpoints, and reading their answers."""

import gzip
import json
from collections import defaultdict
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from kubesched.service._routes import inspection_routes, monitoring_routes
from kubesched.service._server import listening
from tests.support.admin import eventually
from tests.support.controlplane import free_port

PAGE_DATA = [
    f"/debug/page{ending}"
    for ending in (
        *(".json", "/batch.json", "/search.json?q=private", "/node.json?node=private-node"),
        *("/pod.json?pod=default/private-pod", "/explanation.json?pod=default/private-pod"),
    )
]
"""Every route that the page asks, for a cluster with this pod and this node."""


class Reply(NamedTuple):
    status: int
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def families(self):
        assert self.status == 200, self.text
        return {family.name: family for family in text_string_to_metric_families(self.text)}


class Endpoints:
    """A free port on loopback, and a client for whatever comes to listen there."""

    def __init__(self, scheme="https"):
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.flags = (f"--secure-port={self.port}", "--bind-address=127.0.0.1")

    async def get(self, path, token=None):
        """The status is 0 if nothing listens."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            async with (
                aiohttp.ClientSession() as session,
                session.get(self.url + path, headers=headers, ssl=False) as reply,
            ):
                return Reply(reply.status, await reply.read())
        except aiohttp.ClientConnectorError:
            return Reply(0, b"")

    async def wait_for(self, path, status=200, token=None):
        async def answer():
            reply = await self.get(path, token)
            return reply.status == status and reply

        return await eventually(answer)


@asynccontextmanager
async def served(engine, cluster, **options):
    """Every route, over plain HTTP and to anyone."""
    endpoints = Endpoints("http")
    routes = [*monitoring_routes(engine, **options), *inspection_routes(engine, cluster)]
    async with listening(routes, "127.0.0.1", endpoints.port):
        yield endpoints


async def token_of(admin, account, namespace="default"):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return (await admin.request("POST", path, {"spec": {}}))["status"]["token"]


def read_pprof(data):
    """The value types, and the samples as (stack of (function, file, line), values)."""
    profile = _fields(gzip.decompress(data))
    strings = [each.decode() for each in profile[6]]
    assert strings[0] == ""
    functions = {f[1][0]: (strings[f[2][0]], strings[f[4][0]]) for f in map(_fields, profile[5])}
    lines = {each[1][0]: _fields(each[4][0]) for each in map(_fields, profile[4])}
    frames = {number: (*functions[line[1][0]], line[2][0]) for number, line in lines.items()}
    types = [(strings[each[1][0]], strings[each[2][0]]) for each in map(_fields, profile[1])]
    samples = [(_packed(each[1][0]), _packed(each[2][0])) for each in map(_fields, profile[2])]
    return types, [([frames[number] for number in stack], values) for stack, values in samples]


def _varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at


def _packed(data):
    values, at = [], 0
    while at < len(data):
        value, at = _varint(data, at)
        values.append(value)
    return values


def _fields(data):
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[tag >> 3].append(value)
    return fields
