"""Draining nodes as `kubectl drain --ignore-daemonsets` does, and removing them."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from kubesched.cluster.memory._cluster import merge
from kubesched.config._errors import some
from kubesched.decision._transaction import transaction
from kubesched.objects import Node, Pod, Taint
from kubesched.simulation._kinds import CSINode, ResourceSlice, StatefulSet, controller_kind, controller_of
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._disruption import Budget, Disruptions
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import by_workload, is_node_local, is_unready
from kubesched.simulation.controllers._workloads.daemon_set import target_of
from kubesched.simulation.scenarios._driver import Driver

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Drain:
    """Cordons all the nodes at once, and then empties each group of them in turn.

    What would block a real drain is reported, and then moved anyway.
    """

    def __init__(
        self,
        box: Sandbox,
        controllers: Controllers,
        groups: Sequence[Sequence[Node]],
        removed: Sequence[Node] = (),
    ) -> None:
        self._box, self._controllers, self._groups = box, controllers, groups
        self._removed = {node.name: node for node in removed}
        self._nodes = {node.name: node for group in groups for node in group}
        self._disruptions = Disruptions(box) if self._nodes else None
        self._turns: deque[Sequence[Pod]] = deque()
        self._left: list[Pod] = []
        self._lost: list[Pod] = []
        self._refusals: dict[str, Sequence[Budget]] = {}
        for node in self._nodes.values():
            manifest = node.manifest()
            taints = [
                each for each in manifest.get("spec", {}).get("taints", ()) if each["key"] != CORDON.key
            ]
            cordon = {"key": CORDON.key, "effect": CORDON.effect}
            box.cluster.put(merge(manifest, {"spec": {"unschedulable": True, "taints": [*taints, cordon]}}))

    def begin(self, only: Sequence[Pod] | None = None) -> None:
        """Evict the first group's pods that no budget holds back. With `only`, those go, one at a time."""
        self._turns += self._by_group() if only is None else [[pod] for pod in only]
        pods = [pod for turn in self._turns for pod in turn]
        self._report_data_loss(pods)
        self._evict_next()

    def uncordon(self, names: Iterable[str]) -> None:
        for name in names:
            self._box.cluster.put(self._nodes.pop(name).manifest())

    def _by_group(self) -> list[list[Pod]]:
        turns: list[list[Pod]] = []
        turn_of: dict[str, list[Pod]] = {}
        for group in self._groups:
            turns.append([])
            for node in group:
                turn_of.setdefault(node.name, turns[-1])
        for pod in self._movable(self._nodes):
            turn_of[pod.node_name].append(pod)
        return turns

    def _report_data_loss(self, leaving: Sequence[Pod]) -> None:
        for name, pods in by_workload(filter(has_empty_dir, leaving)).items():
            text = (
                f"The emptyDir of {_names(pods)} would be lost, so a real drain needs --delete-emptydir-data."
            )
            self._box.problems.add("drain-empty-dir", name, text)
        self._lost = list(filter(self._controllers.why_lost, leaving))
        for name, pods in by_workload(self._lost).items():
            text = f"No controller would make {_names(pods)} again, so a real drain needs --force."
            if pods[0].controller:
                text = f"Evicting {_names(pods)} ends its work: {self._controllers.why_lost(pods[0])}."
            self._box.problems.add("pod-lost", name, text)

    def _evict_next(self) -> bool:
        """A group's turn comes when no earlier pod can leave. Returns whether any pod left."""
        while not (self._left and self._evict_allowed()):
            if not self._turns:
                return False
            self._left += self._turns.popleft()
        return True

    async def finish(self, driver: Driver) -> None:
        """Retry the refused evictions as successors become ready, and then delete the nodes that go."""
        while self._evict_next():
            await self._box.catch_up()
            await driver.run()
        if self._left:
            self._report_budgets()
            for pod in self._left:
                self._controllers.evict(pod, "drained")
            await self._box.catch_up()
            await driver.run()
        if self._removed:
            await self._delete_nodes()
            await driver.run()

    async def report(self) -> None:
        if self._nodes:
            self._report_returns()
            self.report_stalled_sets()
            await self._report_lost_without_room()

    async def _report_lost_without_room(self) -> None:
        """A lost pod is only a risk as long as its owner could make it again, beside all the others."""
        decider, homeless = self._box.engine.decider, []
        async with decider.lock:
            with transaction(decider) as tentative:
                for pod in (each.with_spec(node_name="") for each in self._lost):
                    profile = decider.router.profile_of(pod)
                    if profile and not (await tentative.place(profile, pod)).node:
                        homeless.append(pod)
        for name, pods in by_workload(homeless).items():
            self._box.problems.add(
                "unschedulable", name, f"If made again, {_names(pods)} would find no node."
            )

    def report_stalled_sets(self) -> None:
        """An ordered StatefulSet replaces a pod only when all those before it are ready."""
        drained = (each.pod for each in self._controllers.pods.removed if each.cause == "drained")
        evicted = by_workload(pod for pod in drained if controller_kind(pod) is StatefulSet)
        for name, unready in by_workload(filter(is_unready, self._box.pods) if evicted else ()).items():
            first, spec = (
                min(unready, key=_by_ordinal),
                (controller_of(self._box.cluster, unready[0]) or {}).get("spec", {}),
            )
            waiting = [pod for pod in evicted.get(name, ()) if _by_ordinal(pod) > _by_ordinal(first)]
            if waiting and spec.get("podManagementPolicy") != "Parallel":
                text = f"{name} would not replace {_names(waiting)} while {first.key} is not ready."
                self._box.problems.add("stalled", name, text)

    def _report_returns(self) -> None:
        for name, pods in by_workload(self._movable(self._nodes)).items():
            nodes = some(sorted({pod.node_name for pod in pods}))
            why = (
                "it names that node"
                if pods[0].uid in self._controllers.pods.unscheduled
                else "it tolerates the cordon"
            )
            self._box.problems.add(
                "drain-pod-returns", name, f"{_names(pods)} would run on the drained node {nodes}: {why}."
            )

    def _movable(self, nodes: dict[str, Node]) -> list[Pod]:
        pods = self._box.pods if nodes else ()
        return [pod for pod in pods if pod.node_name in nodes and not (pod.finished or is_node_local(pod))]

    def _evict_allowed(self) -> bool:
        """Returns whether any pod left."""
        if self._disruptions is None:
            return False
        self._disruptions.sync(self._controllers.pods.made)
        present = [
            pod
            for pod in self._left
            if (now := self._box.pod(pod.name, pod.namespace)) and now.uid == pod.uid
        ]
        self._refusals = {pod.uid: self._disruptions.evict(pod) for pod in present}
        self._left = [pod for pod in present if self._refusals[pod.uid]]
        for pod in present:
            if not self._refusals[pod.uid]:
                self._controllers.evict(pod, "drained")
        return len(self._left) < len(present)

    def _report_budgets(self) -> None:
        held, add = defaultdict(list), self._box.problems.add
        for pod in self._left:
            held[tuple(each.label for each in self._refusals[pod.uid])].append(pod)
        for labels, pods in held.items():
            if len(labels) == 1:
                why = self._refusals[pods[0].uid][0].why
                text = (
                    f"The {labels[0]} allows no eviction of {_names(pods)}, and would block the drain: {why}."
                )
                add("drain-budget", labels[0], text)
                continue
            for name, own in by_workload(pods).items():
                text = (
                    f"{' and '.join(labels)} each select {_names(own)}, and would block the drain: "
                    "the Eviction API refuses a pod with more than one budget."
                )
                add("drain-multiple-budgets", name, text)

    async def _delete_nodes(self) -> None:
        cluster, pods = self._box.cluster, self._controllers.pods
        for node in self._removed.values():
            cluster.remove(node.manifest())
            if csi_node := cluster.get(CSINode, node.name):
                cluster.remove(csi_node)
        for each in cluster.all(ResourceSlice):
            if each["spec"].get("nodeName") in self._removed:
                cluster.remove(each)
        returned = self._movable(self._removed)
        for pod in [pod for pod in self._box.pods if is_node_local(pod) and target_of(pod) in self._removed]:
            pods.remove(pod, "terminating")
        for pod in returned:
            self._controllers.evict(pod, "drained")
        await self._box.catch_up()
        for pending in [*self._box.engine.queue]:  # Each may have been waiting for a domain that is gone.
            self._box.engine.queue.activate(pending.pod.uid)


def has_empty_dir(pod: Pod) -> bool:
    return bool(pod.spec.volumes) and any(
        "emptyDir" in each or each.keys() == {"name"} for each in pod.manifest()["spec"]["volumes"]
    )


def _by_ordinal(pod: Pod) -> tuple[int, str]:
    return len(pod.name), pod.name


def _names(pods: Iterable[Pod]) -> str:
    return some([pod.key for pod in pods])
