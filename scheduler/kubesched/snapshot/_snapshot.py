"""A cluster that is read once, and then explained, simulated and planned for any number of times."""

import asyncio
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from kubesched.config._constants import MAX_COPIES
from kubesched.config._errors import InputError
from kubesched.config._loading import default_configuration
from kubesched.config._versions import dotted, requested
from kubesched.embedding._settings import ConfigSource, configure, listed
from kubesched.explanation._explanation import Explanation
from kubesched.framework._plugin import Plugin
from kubesched.objects import Object
from kubesched.planning._outage import outage
from kubesched.planning._planner import TIME_BUDGET, OnProgress, Planner
from kubesched.planning._prices import Prices
from kubesched.planning._results import GrowPlan, OutagePlan, RoomPlan, ShrinkPlan
from kubesched.planning.grow._grow import grow
from kubesched.planning.room._room import room
from kubesched.planning.shrink._shrink import shrink
from kubesched.runtime._out_of_tree import enable_everywhere
from kubesched.simulation._inputs import Inputs
from kubesched.simulation._problems import Allowance
from kubesched.simulation._sandbox import kinds_to_list
from kubesched.simulation.controllers._operators import load_descriptions
from kubesched.simulation.controllers._release import ReleaseOptions
from kubesched.simulation.input._manifests import one_manifest
from kubesched.simulation.scenarios._clock import VirtualLoop
from kubesched.simulation.scenarios._report import Report
from kubesched.simulation.scenarios._simulate import Scenario
from kubesched.snapshot._explain import Diagnosis, investigate
from kubesched.snapshot._loading import Connection, Given, opened, read_sources
from kubesched.snapshot._selection import Question
from kubesched.snapshot._shortfalls import SHORTFALL_KINDS
from kubesched.snapshot._threads import in_own_loop

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

logger = logging.getLogger(__name__)
T = TypeVar("T")
PriceSource: TypeAlias = Mapping[str, float] | str | os.PathLike[str]


class Snapshot:
    """Files or a live cluster, as `load` read them. It holds no connection, and no call changes it.

    Each call works on a copy of its own, in a thread of its own. Bad input raises InputError.
    """

    def __init__(self, _inputs: Inputs) -> None:
        """Use `load`."""
        self._inputs, self._connection = _inputs, Connection()

    @classmethod
    async def load(
        cls,
        *objects: Given,
        live: bool = False,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        api_client: "ApiClient | None" = None,
        namespace: str | None = None,
        config: ConfigSource = None,
        preset: str | None = None,
        scheduler_name: str | None = None,
        plugins: Iterable[type[Plugin]] = (),
        feature_gates: Mapping[str, bool] | None = None,
        emulated_version: str | None = None,
        workload_kinds: Iterable[str | os.PathLike[str]] = (),
    ) -> Self:
        """Read files, folders and manifests, or with `live` a cluster, or the former over the latter.

        Naming a `kubeconfig`, `context` or `api_client` implies `live`. docs/reference/api.md has the rest.
        """
        connection = Connection(os.fspath(kubeconfig or ""), context, api_client)
        live = live or connection != Connection()
        if not (objects or live):
            raise InputError("give files or manifests, or live=True to read the cluster of your kubeconfig")
        classes, gates = _classes(plugins), dict(feature_gates or {})
        asked = requested(emulated_version, "emulated_version")
        check = await asyncio.to_thread(configure, config, classes, gates, scheduler_name, preset)
        await asyncio.to_thread(check, asked.version if asked else None)
        kinds = await asyncio.to_thread(load_descriptions, map(Path, _several(workload_kinds)))
        settings = Inputs(
            release=ReleaseOptions(descriptions=kinds), plugins=classes, gates=gates,
            any_scheduler_name=config is None and scheduler_name is None,
        )  # fmt: skip
        sources = await asyncio.to_thread(read_sources, objects)
        async with opened(
            settings, sources, connection if live else None, namespace=namespace, asked=asked, check=check
        ) as given:
            return await cls._of(given, connection, SHORTFALL_KINDS)

    @classmethod
    async def _of(cls, given: Inputs, connection: Connection, more: Iterable[type[Object]] = ()) -> Self:
        """Call it while the cluster is connected."""
        if given.live:
            config = given.config or enable_everywhere(default_configuration(), given.plugins)
            needed, optional = kinds_to_list(config, given.plugins, given.gates, given.emulation.version)
            await given.live.read_once(needed, {*optional, *more})
        self = cls(given)
        self._connection = connection
        return self

    @property
    def emulated_version(self) -> str:
        """The version of kube-scheduler whose decisions are followed, such as `1.34`."""
        return dotted(self._inputs.emulation.version)

    async def explain(
        self, pod: str | Mapping[str, Any] | Object, *, nodes: Iterable[str] = (), seed: int = 0
    ) -> Explanation:
        """Why a pod is pending, or where it goes. These `nodes` get `details` too.

        Give NAME, NAMESPACE/NAME, a workload such as `deployment/NAME`, or a pod's or workload's manifest.
        """
        if not pod:
            raise InputError("name a pod or a workload; `diagnose` explains all that is pending")
        found = await self.diagnose(pod, nodes=nodes, seed=seed)
        lacks = [f"{it.workload} has {it.pods} of {it.wanted} pods: {it.message}" for it in found.workloads]
        if not found.pods:
            raise InputError("; ".join(lacks))
        found.pods[0].notes += lacks
        return found.pods[0]

    async def diagnose(
        self,
        what: str | Mapping[str, Any] | Object | None = None,
        *,
        namespace: str | None = None,
        selector: str | None = None,
        nodes: Iterable[str] = (),
        seed: int = 0,
    ) -> Diagnosis:
        """Explain every pending pod and every workload that lacks pods, or just `what`, as for `explain`."""

        async def work() -> Diagnosis:
            given = replace(self._inputs, seed=seed)
            question = Question(namespace=namespace, selector=selector, in_full=_several(nodes))
            if what is None or isinstance(what, str):
                question = replace(question, name=what)
            else:
                source = one_manifest(what)
                given = given.with_sources([source])
                name = f"{source.kind}/{source.name}"
                question = replace(question, name=name, namespace=source.namespace or None)
            findings = await investigate(given, question)
            for remark in findings.remarks:
                logger.warning("%s", remark)
            return findings.diagnosis

        return await in_own_loop(work, asyncio.new_event_loop)

    async def simulate(
        self,
        *objects: Given,
        drain: Iterable[str] = (),
        remove_nodes: Iterable[str] = (),
        add_nodes: Mapping[str, int] | None = None,
        delete: Iterable[str] = (),
        max_replicas: bool = False,
        copies_of: str | None = None,
        max_copies: int = MAX_COPIES,
        strict: bool = False,
        allow: Iterable[str] = (),
        seed: int | None = None,
    ) -> Report:
        """Schedule the pods, with these `objects` applied too. The keywords are the command's flags."""
        scenario = Scenario(
            drained=_several(drain), removed=_several(remove_nodes), added=[*(add_nodes or {}).items()],
            copies_of=copies_of, max_copies=max_copies, strict=strict, allowed=_allowances(allow),
        )  # fmt: skip
        release = replace(self._inputs.release, deleted=_several(delete), max_replicas=max_replicas)

        async def work() -> Report:
            given = replace(self._inputs, release=release, seed=seed)
            return await given.with_sources(read_sources(objects)).simulate(scenario)

        return await in_own_loop(work, VirtualLoop)

    async def plan_shrink(
        self,
        *,
        nodes: Iterable[str] = (),
        prices: PriceSource | None = None,
        headroom: float = 0.0,
        allow: Iterable[str] = (),
        time_budget: float = TIME_BUDGET,
        seed: int = 0,
        on_progress: OnProgress | None = None,
    ) -> ShrinkPlan:
        """The most nodes, or with `prices` the most money, that can go. `headroom` is a share, as 0.15."""
        planner = self._planner(allow, time_budget, seed, on_progress)

        async def work() -> ShrinkPlan:
            return await shrink(planner, nodes=_several(nodes), prices=_prices(prices), headroom=headroom)

        return await in_own_loop(work, VirtualLoop)

    async def plan_grow(
        self,
        *like: Given,
        prices: PriceSource | None = None,
        allow: Iterable[str] = (),
        time_budget: float = TIME_BUDGET,
        seed: int = 0,
        on_progress: OnProgress | None = None,
    ) -> GrowPlan:
        """The fewest or cheapest new nodes. A string is a name or a selector, and a Path holds Nodes."""
        planner = self._planner(allow, time_budget, seed, on_progress)

        async def work() -> GrowPlan:
            described = read_sources(each for each in like if not isinstance(each, str))
            named = [each for each in like if isinstance(each, str)]
            return await grow(planner, [*named, *described], prices=_prices(prices))

        return await in_own_loop(work, VirtualLoop)

    async def plan_room(
        self,
        pod: str,
        *,
        by: str | None = None,
        allow: Iterable[str] = (),
        time_budget: float = TIME_BUDGET,
        seed: int = 0,
        on_progress: OnProgress | None = None,
    ) -> RoomPlan:
        """The fewest moves after which a pending pod or its gang fits. Free room is summed `by` a label."""
        if not isinstance(pod, str):
            raise InputError("plan_room takes a pod's name; give its manifest to `load`")
        planner = self._planner(allow, time_budget, seed, on_progress)
        return await in_own_loop(lambda: room(planner, pod, by=by), VirtualLoop)

    async def plan_outage(
        self,
        by: str,
        *,
        allow: Iterable[str] = (),
        time_budget: float = TIME_BUDGET,
        seed: int = 0,
        on_progress: OnProgress | None = None,
    ) -> OutagePlan:
        """The loss of the nodes with each value of a label, or of each `zone`, `region` or `node`."""
        planner = self._planner(allow, time_budget, seed, on_progress)
        return await in_own_loop(lambda: outage(planner, by), VirtualLoop)

    def _planner(
        self, allow: Iterable[str], seconds: float, seed: int, on_progress: OnProgress | None
    ) -> Planner:
        reached = {"kubeconfig": self._connection.kubeconfig, "context": self._connection.context}
        return Planner(
            replace(self._inputs, seed=seed), allowed=_allowances(allow), time_budget=seconds,
            on_progress=on_progress or (lambda *_: None),
            kubectl_flags=[f"--{flag}={value}" for flag, value in reached.items() if value],
        )  # fmt: skip


def _allowances(given: Iterable[str]) -> list[Allowance]:
    try:
        return [*map(Allowance.parse, _several(given))]
    except ValueError as error:
        raise InputError(f"allow: {error}") from None


def _prices(given: PriceSource | None) -> Prices | None:
    return None if given is None else Prices(given if isinstance(given, Mapping) else Path(given))


def _several(given: Iterable[T]) -> list[T]:
    """One name or path stands for a list of one."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)  # type: ignore[list-item]


def _classes(plugins: Iterable[type[Plugin]]) -> list[type[Plugin]]:
    classes = []
    for each in listed(plugins):
        if isinstance(each, Plugin):
            raise InputError(
                f"plugin {each.name}: give its class, since an instance would carry state from call to call"
            )
        classes.append(each)
    return classes
