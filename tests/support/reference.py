"""The real kube-scheduler as an oracle. It may only read, so it decides without changing the cluster.

Its log gives the scores, the chosen node and the message. An extender that objects to nothing is told
the feasible nodes, and the victims on every candidate for preemption.
"""

import json
import re
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.admin import eventually
from tests.support.builders import manifest
from tests.support.controlplane import stop

_LINE = re.compile(r'\] "([^"]*)"(.*)')
_PAIR = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|\S+)')


@dataclass
class Answer:
    feasible: list = field(default_factory=list)
    scores: dict = field(default_factory=dict)
    """By node and plugin, weighted, without zeros."""
    node: str | None = None
    message: str = ""
    nominated_node: str | None = None
    candidates: dict = field(default_factory=dict)
    """By node: the victims' UIDs in order, and how many of them break a budget."""


class Witness:
    """The extender. It keeps the first question about each pod."""

    def __init__(self):
        self.feasible, self.candidates = {}, {}

    @asynccontextmanager
    async def serving(self):
        """Yields its entry for a configuration's `extenders`."""
        app = web.Application()
        app.add_routes([web.post("/filter", self._filter), web.post("/preempt", self._preempt)])
        async with TestServer(app, host="127.0.0.1") as server:
            verbs = {"filterVerb": "filter", "preemptVerb": "preempt"}
            yield {
                "urlPrefix": str(server.make_url("")),
                "nodeCacheCapable": True,
                "httpTimeout": "1m",
                **verbs,
            }

    async def _filter(self, request):
        asked = await request.json()
        self.feasible.setdefault(asked["Pod"]["metadata"]["uid"], sorted(asked["NodeNames"]))
        return web.json_response({"NodeNames": asked["NodeNames"]})

    async def _preempt(self, request):
        asked = await request.json()
        offered = asked["NodeNameToMetaVictims"]
        candidates = {
            name: ([each["UID"] for each in victims["Pods"]], victims["NumPDBViolations"])
            for name, victims in offered.items()
        }
        self.candidates.setdefault(asked["Pod"]["metadata"]["uid"], candidates)
        return web.json_response({"NodeNameToMetaVictims": offered})


class Reference:
    def __init__(self, process, log, witness):
        self._process, self._log, self._witness = process, log, witness
        self._unfinished = ""
        self._lines = defaultdict(list)

    async def answer(self, pod):
        """Wait for the first attempt at this pod, whose name must not have been used before."""
        metadata = pod["metadata"]
        answer = await eventually(lambda: self._read(f"{metadata['namespace']}/{metadata['name']}"))
        answer.feasible = self._witness.feasible.pop(metadata["uid"], [])
        answer.candidates = self._witness.candidates.pop(metadata["uid"], {})
        return answer

    def _read(self, key):
        assert self._process.poll() is None, self._process.log.read_text()[-2000:]
        *lines, self._unfinished = (self._unfinished + self._log.read()).split("\n")
        for match in filter(None, map(_LINE.search, lines)):
            values = {k: json.loads(v) if v[0] == '"' else v for k, v in _PAIR.findall(match[2])}
            self._lines[values.get("pod")].append((match[1], values))
        answer = Answer()
        for text, values in self._lines[key]:
            if text == "Plugin scored node for pod" and values["score"] != "0":
                answer.scores.setdefault(values["node"], {})[values["plugin"]] = int(values["score"])
            elif text == "Attempting to bind pod to node":
                answer.node = values["node"]
            elif text == "the target node for the preemption is determined":
                answer.nominated_node = values["node"]
            elif text.startswith(("Unable to schedule pod", "Error scheduling pod")):
                # A refused binding is logged once its reservation has been released.
                answer.message = "" if answer.node else values["err"]
                self._lines.clear()
                return answer
        return None


@asynccontextmanager
async def reference(admin, **configuration):
    plane, witness, group = admin.plane, Witness(), "rbac.authorization.k8s.io"
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    await admin.create(
        manifest(f"{group}/v1", "ClusterRole", "read-only", rules=[rule]),
        manifest(
            f"{group}/v1", "ClusterRoleBinding", "read-only",
            roleRef={"apiGroup": group, "kind": "ClusterRole", "name": "read-only"},
            subjects=[{"apiGroup": group, "kind": "User", "name": "read-only"}],
        ),
    )  # fmt: skip
    async with witness.serving() as extender:
        process = plane.start_scheduler(
            "--vmodule=schedule_one=10,preemption=2,default_binder=3",
            command=[plane.bin / "kube-scheduler"],
            kubeconfig=plane.write_kubeconfig("read-only", {"token": plane.token, "as": "read-only"}),
            extenders=[extender],
            podInitialBackoffSeconds=3600,
            podMaxBackoffSeconds=3600,
            **configuration,
        )
        try:
            with process.log.open() as log:
                yield Reference(process, log, witness)
        finally:
            stop(process)
