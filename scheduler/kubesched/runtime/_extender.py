"""HTTP extenders, on kube-scheduler's wire format."""

import logging
import re
import ssl
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec
import numpy as np

from kubesched.cluster.auth._tls import Pem, TlsSettings
from kubesched.config._errors import InputError
from kubesched.config.v1 import _schema as _v1
from kubesched.framework._nodes import IntArray, Nodes
from kubesched.framework._plan import Victims
from kubesched.framework._status import Status
from kubesched.objects import Manifest, Node, Pod
from kubesched.runtime._hook import AttemptError

logger = logging.getLogger(__name__)
T = TypeVar("T")

_DEFAULT_TIMEOUT = 5.0
_SCALE = 10  # Extenders score from 0 to 10, and plugins to 100.
_JSON_TYPES: Mapping[type, str] = {dict: "an object", list: "a list", str: "a string", int: "an integer"}


class Extender:
    """Each verb raises AttemptError when the extender fails, unless that may be ignored."""

    def __init__(self, config: _v1.Extender) -> None:
        self.config = config
        # The name is shown to the owners of pods, so it leaves out any password.
        self.name = re.sub(r"(?<=//)[^/]*@", "", config.url_prefix, count=1)
        self.chooses = bool(config.filter_verb or config.prioritize_verb)
        self._managed = {resource.name for resource in config.managed_resources}
        try:
            self._tls = _Tls(config)
        except (OSError, ValueError) as error:
            raise InputError(f"extender {self.name}: tlsConfig: {error}") from None
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def concerns(self, pod: Pod) -> bool:
        return not self._managed or any(
            not self._managed.isdisjoint((*each.resources.requests, *each.resources.limits))
            for each in pod.spec.containers + pod.spec.init_containers
        )

    async def filter(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, Status]:
        """The rejected nodes. One that the reply does not mention at all is rejected without a reason."""

        def read(reply: Any) -> Mapping[str, Status]:
            _raise_reported(reply)
            kept = _field(reply, "NodeNames", list) if self.config.node_cache_capable else None
            if kept is None:
                items = _field(_field(reply, "Nodes", dict), "items", list) or ()
                kept = [_field(_field(item, "metadata", dict), "name", str) for item in items]
            offered = {node.name for node in nodes}
            for name in kept:
                if not isinstance(name, str) or name not in offered:
                    raise ValueError(f"it kept the node {name!r}, which it was not offered")
            rejected = dict.fromkeys(offered.difference(kept), Status.unresolvable()._from(self.name))
            for key, status in (
                ("FailedNodes", Status.unschedulable),
                ("FailedAndUnresolvableNodes", Status.unresolvable),
            ):
                for name, reason in (_field(reply, key, dict) or {}).items():
                    if not isinstance(reason, str | None):
                        raise ValueError(f"a reason in {key} is not a string")
                    if name in rejected:
                        rejected[name] = status(reason or "")._from(self.name)
            return rejected

        return await self._call(
            self.config.filter_verb, self._arguments(pod, nodes), read, self._fallback({})
        )

    async def prioritize(self, pod: Pod, nodes: Sequence[Node]) -> IntArray:
        """Weighted scores. They are only advice, so a failure is always ignored."""

        def read(reply: Any) -> IntArray:
            if not isinstance(reply, list | None):
                raise ValueError("expected a list of hosts and scores")
            scores: Counter[str | None] = Counter()
            for each in reply or ():
                scores[_field(each, "Host", str)] += _field(each, "Score", int) or 0
            return np.array([scores[node.name] * self.config.weight * _SCALE for node in nodes], np.int64)

        zeros = np.zeros(len(nodes), np.int64)
        return await self._call(self.config.prioritize_verb, self._arguments(pod, nodes), read, zeros)

    async def preempt(
        self, pod: Pod, candidates: Mapping[str, Victims], nodes: Nodes
    ) -> Mapping[str, Victims]:
        def read(reply: Any) -> Mapping[str, Victims]:
            chosen = {}
            for name, entry in (_field(reply, "NodeNameToMetaVictims", dict) or {}).items():
                if name not in candidates:
                    raise ValueError(f"it chose the node {name!r}, which it was not offered")
                node = nodes.get(name)
                residents = {each.uid: each for each in node.pods} if node else {}
                uids = [_field(each, "UID", str) or "" for each in _field(entry, "Pods", list) or ()]
                if not residents.keys() >= set(uids):
                    raise ValueError(f"it chose a victim that is not on the node {name!r}")
                if uids:
                    pods = [residents[uid] for uid in dict.fromkeys(uids)]
                    chosen[name] = Victims(pods, _field(entry, "NumPDBViolations", int) or 0)
                elif not self.config.ignorable:
                    raise ValueError(f"it chose no victim on the node {name!r}")
            return chosen

        cached = self.config.node_cache_capable
        victims = {
            name: {
                "Pods": [{"UID": each.uid} if cached else each.manifest() for each in entry.pods],
                "NumPDBViolations": entry.budget_violations,
            }
            for name, entry in candidates.items()
        }
        arguments = {
            "Pod": pod.manifest(),
            "NodeNameToVictims": None if cached else victims,
            "NodeNameToMetaVictims": victims if cached else None,
        }
        return await self._call(self.config.preempt_verb, arguments, read, self._fallback(candidates))

    async def bind(self, pod: Pod, node_name: str) -> bool:
        """False if it failed and is ignorable, which leaves the pod to the Bind plugins."""

        def read(reply: Any) -> bool:
            _raise_reported(reply)
            return True

        arguments = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
        return await self._call(self.config.bind_verb, arguments, read, self._fallback(False))

    def _fallback(self, value: T) -> T | None:
        return value if self.config.ignorable else None

    def _arguments(self, pod: Pod, nodes: Sequence[Node]) -> Manifest:
        if self.config.node_cache_capable:
            return {"Pod": pod.manifest(), "Nodes": None, "NodeNames": [node.name for node in nodes]}
        items = [msgspec.Raw(node._json) for node in nodes]
        return {"Pod": pod.manifest(), "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

    async def _call(self, verb: str, arguments: Manifest, read: Callable[[Any], T], fallback: T | None) -> T:
        try:
            return read(await self._post(verb, arguments))
        except (aiohttp.ClientError, OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
            why = (
                "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            )
            why = why.replace(self.config.url_prefix.rstrip("/"), self.name.rstrip("/"))
            failure = AttemptError(f"calling {verb} of extender {self.name}: {why}")
        if fallback is None:
            raise failure
        logger.warning("Ignoring a failure in %s", failure)
        return fallback

    async def _post(self, verb: str, arguments: Manifest) -> Any:
        if self._session is None:
            timeout = aiohttp.ClientTimeout(total=self.config.http_timeout or _DEFAULT_TIMEOUT)
            self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout)
        async with self._session.post(
            f"{self.config.url_prefix.rstrip('/')}/{verb}",
            data=msgspec.json.encode(arguments),
            headers={"Content-Type": "application/json"},
            ssl=self._tls.context(),
            server_hostname=self._tls.server_name,
        ) as response:
            if response.status != 200:
                raise ValueError(f"HTTP {response.status}")
            return msgspec.json.decode(await response.read())


def _field(reply: Any, name: str, kind: type[T]) -> T | None:
    """Go reads keys in any letter case, and real extenders rely on it."""
    if reply is None:
        return None
    if not isinstance(reply, dict):
        raise ValueError(f"expected an object with {name}")
    value = next((value for key, value in reversed(reply.items()) if key.lower() == name.lower()), None)
    if isinstance(value, int) and abs(value) >= 1 << 63:
        raise ValueError(f"{name} is out of range")
    if value is None or type(value) is kind:
        return value
    raise ValueError(f"{name} must be {_JSON_TYPES[kind]}")


def _raise_reported(reply: Any) -> None:
    if error := _field(reply, "Error", str):
        raise ValueError(error)


class _Tls:
    """A client certificate that is kept in files is read again when they change, so it can be rotated."""

    def __init__(self, config: _v1.Extender) -> None:
        self._config = tls = config.tls_config or _v1.ExtenderTLS.model_validate({})
        self.server_name = (
            (tls.server_name or None) if config.url_prefix.lower().startswith("https:") else None
        )
        self._authority = Pem.read(tls.ca_data, tls.ca_file)
        # As in kube-scheduler, enableHTTPS without an authority accepts any certificate.
        self._verifies = not (tls.insecure or (config.enable_https and not self._authority.data))
        sources = (tls.cert_file, tls.cert_data), (tls.key_file, tls.key_data)
        self._files = [Path(file) for file, data in sources if file and not data]
        self._loaded, self._context = self._versions(), self._load()

    def context(self) -> ssl.SSLContext:
        try:
            if (versions := self._versions()) != self._loaded:
                self._loaded = versions
                self._context = self._load()
        except (OSError, ValueError) as error:  # The files may be half-way through a rotation.
            logger.warning("Keeping an extender's old client certificate: %s", error)
        return self._context

    def _versions(self) -> list[tuple[int, int]]:
        return [(stat.st_ino, stat.st_mtime_ns) for stat in map(Path.stat, self._files)]

    def _load(self) -> ssl.SSLContext:
        tls = self._config
        certificate, key = Pem.read(tls.cert_data, tls.cert_file), Pem.read(tls.key_data, tls.key_file)
        if tls.key_data and not certificate.data:
            raise ValueError("keyData has no certificate to go with it")
        return TlsSettings(self._authority, certificate, key, self._verifies).context()
