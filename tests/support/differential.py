"""Putting the same question to kube-scheduler and kubesched, which follow one API server."""

import asyncio
import itertools
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.http._credentials import load_credentials
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.explanation._explanation import Explanation
from kubesched.explanation._what_if import what_if
from kubesched.objects import Pod
from tests.support.admin import eventually
from tests.support.generator import GATED, Step, fixtures
from tests.support.reference import Answer, Witness, reference

# What kube-scheduler's DynamicResources adds to the message of a pod that has no claims.
_NOISE, _NOISE_AFTER_PRE_FILTER = "no new claims to deallocate, ", " not found"


class Comparison:
    def __init__(self, admin, oracle, engines, witness):
        self.admin, self._oracle, self._engines, self._witness = admin, oracle, engines, witness
        self.tally = Counter()
        """How many decisions of each sort were the same."""
        self._written = {}
        self._serial = itertools.count()

    async def take(self, *steps):
        admin = self.admin
        for verb, manifest, change in steps:
            match verb:
                case "create":
                    stored = await admin.create(manifest)
                case "patch" | "status":
                    stored = await admin.patch(manifest, change, "status" if verb == "status" else "")
                case "terminate":
                    stored = await admin.request("DELETE", await admin.path(manifest))
                case "delete":
                    stored = await admin.delete(manifest)
            metadata = manifest["metadata"]
            self._written[manifest["kind"], metadata.get("namespace", ""), metadata["name"]] = stored
        return stored

    async def clear(self):
        doomed = [each for each in self._written.values() if each and each["kind"] != "Namespace"]
        await asyncio.gather(*(self.take(Step("delete", each)) for each in doomed))
        await self._caught_up()
        self._written.clear()

    async def compare(self, manifest, patience=(0, 0.3, 3)):
        """Both answers for the pod, kubesched's first. The cluster is left as it was."""
        # Nothing tells when kube-scheduler has seen a change, so it gets time before a difference counts.
        for seconds in patience:
            await asyncio.sleep(seconds)
            ours, theirs = await self._ask(manifest)
            if ours == theirs:
                sort = "placed" if ours.node else "preempting" if ours.nominated_node else "unschedulable"
                self.tally.update([sort, *["asked again"] * bool(seconds)])
                break
        return ours, theirs

    async def _ask(self, manifest):
        metadata = {**manifest["metadata"], "name": f"probe-{next(self._serial)}"}
        held = {**manifest, "metadata": metadata, "spec": {**manifest["spec"], "schedulingGates": GATED}}
        stored = await self.take(Step("create", held))
        await self._caught_up()
        await self.admin.patch(stored, {"spec": {"schedulingGates": None}})
        ours = await self._explain(Pod.from_manifest(stored))
        theirs = await self._oracle.answer(stored)
        await self.take(Step("delete", stored))

        theirs.message = theirs.message.replace(_NOISE, "")
        if theirs.message.endswith(_NOISE_AFTER_PRE_FILTER):
            theirs.message = theirs.message.removesuffix(_NOISE_AFTER_PRE_FILTER)
            ours.message = ours.message.partition(" preemption: ")[0]
        totals = {name: sum(theirs.scores.get(name, {}).values()) for name in theirs.feasible}
        if ours.node in totals and totals[ours.node] == totals.get(theirs.node):
            theirs.node = ours.node  # Ties are broken by chance.
        return ours, theirs

    async def _explain(self, pod):
        async def judge(engine):
            async with what_if(engine.decider, pod, engine.router.profile_of(pod)) as judged:
                victims = getattr(judged.decision.plan, "victims", ())
                return Explanation._of(judged.decision), [each.uid for each in victims]

        plain, extended = self._engines
        said, victims = await judge(plain)
        answer = Answer(node=said.node, message=said.message, nominated_node=said.nominated_node)
        feasible = {name: node.scores for name, node in said.nodes.items() if node.feasible}
        if pod.status.nominated_node_name in feasible:  # kube-scheduler looks no further.
            feasible = {pod.status.nominated_node_name: {}}
        answer.feasible = sorted(feasible)
        for name, scores in feasible.items():
            if any(scores.values()):
                answer.scores[name] = {plugin: score for plugin, score in scores.items() if score}
        if said.nominated_node:
            reviewed, _ = await judge(extended)
            answer.candidates = self._witness.candidates.pop(pod.uid)
            assert (reviewed.nominated_node, reviewed.victims) == (said.nominated_node, said.victims)
            assert answer.candidates[said.nominated_node][0] == victims
        return answer

    async def _caught_up(self):
        def shows(engine):
            seen = {
                (kind.kind, each.namespace, each.name): each.metadata.resource_version
                for kind, reflector in engine.reflectors.items()
                for each in reflector.objects.values()
            }
            return all(
                seen.get(key) == (stored and stored["metadata"]["resourceVersion"])
                for key, stored in self._written.items()
                if not stored
                or stored.get("status", {}).get("phase") not in ("Succeeded", "Failed")
                or key in seen
            )

        await eventually(lambda: all(map(shows, self._engines)))


@asynccontextmanager
async def comparing(admin, profiles):
    """There are two engines: with an extender that reviews victims, preemption takes another path."""
    fields, witness, engines = {"profiles": profiles, "percentageOfNodesToScore": 100}, Witness(), []
    for fixture in fixtures():
        if not await admin.get(fixture):
            await admin.create(fixture)
    async with AsyncExitStack() as stack:
        oracle = await stack.enter_async_context(reference(admin, **fields))
        for extenders in ([], [await stack.enter_async_context(witness.serving())]):
            server = ApiServer(await load_credentials(str(admin.plane.kubeconfig)))
            stack.push_async_callback(server.close)
            engines.append(Engine(Configuration.model_validate(fields | {"extenders": extenders}), server))
            await stack.enter_async_context(engines[-1].watching())
            await engines[-1].synced()
        yield Comparison(admin, oracle, engines, witness)
