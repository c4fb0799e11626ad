"""Trying evictions and placements with the real scheduler, in a transaction that leaves no trace."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from kubesched.decision._decide import Decision, Within
from kubesched.decision._transaction import Transaction, transaction
from kubesched.decision.gangs._bounds import Room, Shape, shapes_of
from kubesched.decision.gangs._group import Member
from kubesched.framework._demand import Demand
from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.framework._status import Status
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import is_node_local
from kubesched.simulation.scenarios._drain import CORDON

_RULED_OUT = Status.unresolvable("node(s) were ruled out")._from("plan")


class Trial(Transaction):
    def profile(self, pod: Pod) -> Profile:
        return self.decider.router.named_or_first(pod.spec.scheduler_name)

    def member(self, pod: Pod) -> Member:
        return Member(pod, self.profile(pod))

    def cordon(self, names: Iterable[str]) -> None:
        for entry in filter(None, map(self.decider.cache.node, names)):
            spec = replace(entry.node.spec, unschedulable=True, taints=(*entry.node.spec.taints, CORDON))
            self.change_node(replace(entry.node, spec=spec))

    async def schedule(self, pod: Pod, allowed: BoolArray | None = None) -> Decision:
        """Place a pod that has no node, without preemption."""
        within = None if allowed is None else Within(allowed, _RULED_OUT)
        return await self.place(self.profile(pod), pod, within=within)

    async def schedule_all(self, pods: Iterable[Pod]) -> AsyncGenerator[Decision, None]:
        """Yields each pod's last decision. One that may need the others is tried again after them."""
        queue, failures = deque(pods), 0
        while queue:
            decision = await self.schedule(pod := queue.popleft())
            failures = 0 if decision.node else failures + 1
            if 0 < failures <= len(queue) and depends_on_others(pod):
                queue.append(pod)
            else:
                yield decision

    async def fits(self, pod: Pod, allowed: BoolArray | None = None) -> bool:
        before = self.checkpoint()
        found = (await self.schedule(pod, allowed)).node
        self.rollback(before)
        return found is not None

    def demands(self, pod: Pod) -> Sequence[Demand]:
        return shapes_of([self.member(pod)])[pod.uid].demands

    def shapes(self, pods: Sequence[Pod]) -> dict[str, Shape]:
        """By UID, in order. Devices that a pod holds are no demand, so it is asked with them released."""
        before = self.checkpoint()
        for pod in pods:
            if pod.spec.resource_claims:
                self.evict(pod)
        replicas_together = sorted(pods, key=lambda pod: (pod.namespace, pod.name))
        shapes = shapes_of(map(self.member, replicas_together))
        self.rollback(before)
        return {pod.uid: shapes[pod.uid] for pod in pods}

    def slots(self, pod: Pod) -> IntArray:
        """At most how many pods like this one each node could take now."""
        return Room(shapes_of([self.member(pod)]), self.nodes).slots(pod)


@asynccontextmanager
async def trial(box: Sandbox, seed: int = 0) -> AsyncIterator[Trial]:
    decider = box.engine.decider
    async with decider.lock:
        with transaction(decider):
            decider.rng.seed(seed)
            yield Trial(decider)


def successor(pod: Pod, unbound: Collection[str] = ()) -> Pod:
    """The pod as its controller would make it again. It keeps its UID, so evict the pod first.

    It lacks the volumes that would be made anew: ephemeral ones, and those of the `unbound` claims.
    That errs towards fitting, and the check by `simulate` has the last word.
    """
    kept = tuple(
        each
        for each in pod.spec.volumes
        if each.ephemeral is None
        and not (each.persistent_volume_claim and each.persistent_volume_claim.claim_name in unbound)
    )
    if len(kept) == len(pod.spec.volumes):
        return pod.with_spec(node_name="")
    return pod.with_spec(node_name="", volumes=kept)


def depends_on_others(pod: Pod) -> bool:
    """Whether another pod's placement can give it a node."""
    attracted = any(each.required and not each.anti for each in pod.affinity_terms)
    return attracted or bool(pod.spec.topology_spread_constraints)


def evictable(pods: Iterable[Pod]) -> list[Pod]:
    """Those that a drain would evict."""
    return [pod for pod in pods if not is_node_local(pod)]


def why_not(decision: Decision) -> str:
    message = decision.failure.message if decision.failure else ""
    return message.partition(" preemption: ")[0].removesuffix(".")


def lacks_room(verdict: Status) -> bool:
    """By kube-scheduler's wording, which the plugins keep."""
    return any(
        each.startswith(("Insufficient ", "Too many pods", "cannot allocate")) for each in verdict.reasons
    )
