"""Random arrivals, exits, reloads and failovers under the preset, with what must hold after each."""

import asyncio
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack

import pytest

from kubesched import Pod
from kubesched.cluster._clock import loop_clock
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._presets import preset_profile
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched_plugins._batch.holds.holder import Holder
from kubesched_plugins._batch.queues.state import QueueState
from tests.support.batch import QUEUE_NAME, job, queue
from tests.support.gangs import GPU, RACK, gpu_node, gpu_pod
from tests.support.groups import REQUIRED_TOPOLOGY, annotated
from tests.support.rig import in_virtual_time

TEAMS, SCHEDULERS = "abc", ("default-scheduler", "second")
PROFILES = [preset_profile("batch", name) for name in SCHEDULERS]


class History:
    """It stands in for the kubelets, and for controllers that make each evicted pod anew."""

    def __init__(self, seed):
        self.rng, self.seed, self.leader = random.Random(seed), seed, AsyncExitStack()
        self.cluster = MemoryCluster(clock=loop_clock())
        self.cluster.graceful, self.cluster.on_terminating = True, self._terminating
        self.jobs, self.minimum, self.standing, self.queues, self.nodes = {}, {}, {}, {}, 0
        self.evictions, self.owed = 0, set()
        self.at_rest = {}
        nested = self.rng.random() < 0.5
        self._put_queue("org", **self.rng.choice([{}, {"capability": 16}]))
        for name in TEAMS:
            limits = [{}, {}, {"deserved": self.rng.randint(1, 12)}, {"guarantee": 4}, {"capability": 12}]
            parent = {"parent": "org"} if nested and name < "c" else {}
            self._put_queue(name, **self.rng.choice(limits), **parent)
        for _ in range(3):
            self.add_node()

    def _put_queue(self, name, **spec):
        self.queues[name] = spec
        self.cluster.put(queue(name, **spec))

    def _terminating(self, pod):
        def gone():
            name = pod["metadata"]["name"]
            self.cluster.remove(pod)
            self.cluster.put(
                next(each for each in self.jobs[job_of(name)] if each["metadata"]["name"] == name)
            )

        self.evictions += 1
        asyncio.get_running_loop().call_later([1, 3, 8][(self.evictions + self.seed) % 3], gone)

    def add_node(self):
        self.cluster.put(gpu_node(f"n{self.nodes}", rack=f"r{self.nodes // 2}"))
        self.nodes += 1

    def reweigh(self):
        name = self.rng.choice(TEAMS)
        self._put_queue(name, **self.queues[name] | {"weight": self.rng.randint(1, 4)})

    def arrive(self):
        rng, name = self.rng, f"j{len(self.minimum)}"
        team, gpus, size = rng.choice(TEAMS), rng.choice([1, 2, 4, 8]), rng.randint(1, 4)
        spec = {"priority": rng.choice([0, 0, 5]), "schedulerName": rng.choice(SCHEDULERS)}
        self.minimum[name] = minimum = rng.choice([size, rng.randint(1, size)])
        if size == 1:
            made = [annotated(gpu_pod(f"{name}-0", gpus, **spec), {QUEUE_NAME: team})]
        else:
            group = {"queue": team} | rng.choice([{}, {"minResources": {GPU: str(gpus * minimum)}}])
            made = job(name, size, gpus, minimum, group, **spec)
            for each in made[1:] if rng.random() < 0.2 else ():
                annotated(each, {REQUIRED_TOPOLOGY: RACK})
        self.jobs[name], self.standing[name] = made, (team, spec["priority"])
        for each in made:
            self.cluster.put(each)

    def leave(self):
        name = self.rng.choice(sorted(self.jobs)) if self.jobs else None
        for each in self.jobs.pop(name, ()):
            self.cluster.remove(each)

    async def fail_over(self):
        def preempted(*given):
            self.owed.add(job_of(given[2].name))
            report(*given)

        await self.leader.aclose()
        self.engine = engine = Engine(configuration(), self.cluster, seed=self.seed, clock=self.cluster.clock)
        report, engine.reporter.preempted = engine.reporter.preempted, preempted
        await self.leader.enter_async_context(engine.watching())
        await engine.synced()
        self.leader.callback(engine.tasks.in_background(engine.schedule(), "loop").cancel)

    async def come_to_rest(self):
        still, before = 0, self.at_rest
        for _ in range(200):
            await asyncio.sleep(1)
            self.check_capabilities()
            now = self.placement()
            for started in {job_of(name) for name, _ in now.items() - before.items()}:
                self.owed = {each for each in self.owed if not self.may_take_room(started, of=each)}
            still, before = still + 1 if now == before and not self.leaving() else 0, now
            if still == 12:  # Longer than any backoff.
                self.at_rest = now
                return
        raise AssertionError("evictions do not stop")

    def may_take_room(self, name, of):
        """The job itself may take the room that was made for it, and so may a higher priority of its team."""
        (team, priority), (their_team, their_priority) = self.standing[name], self.standing[of]
        return name == of or (team == their_team and priority > their_priority)

    def pods(self):
        return self.engine.reflectors[Pod].objects.values()

    def leaving(self):
        return any(pod.terminating for pod in self.pods())

    def placement(self):
        return {pod.name: (pod.uid, pod.node_name) for pod in self.pods() if pod.node_name}

    def use(self):
        use = Counter()
        for pod in filter(lambda each: each.node_name, self.pods()):
            team, _ = self.standing[job_of(pod.name)]
            for each in filter(None, (team, self.queues[team].get("parent"))):
                use[each] += pod.requests[GPU]
        return use

    def check_capabilities(self):
        assert all(gpus <= self.queues[name].get("capability", gpus) for name, gpus in self.use().items())

    def check_at_rest(self):
        assert not self.owed, "victims were evicted for a job that did not start"
        racks = defaultdict(list)
        for name, (_, node) in self.placement().items():
            racks[job_of(name)].append(int(node[1:]) // 2)
        for name, of_members in racks.items():
            assert len(of_members) >= self.minimum[name], f"{name} runs below its minimum"
            if REQUIRED_TOPOLOGY in self.jobs[name][-1]["metadata"]["annotations"]:
                assert len(set(of_members)) == 1
        shares = self.shared(QueueState).shares
        counted = zip(shares.branches, shares.used(GPU), strict=True)
        assert {each.name: gpus for each, gpus in counted if gpus and each.name != "root"} == self.use()
        self.engine.cache.validate()
        self.engine.queue.validate()

    async def check_that_no_wakeup_was_missed(self):
        before = self.placement(), self.evictions
        for pending in list(self.engine.queue):
            self.engine.queue.activate(pending.pod.uid)
        await asyncio.sleep(0.5)
        assert (self.placement(), self.evictions) == before

    def check_that_nothing_is_left(self):
        state, holder = self.shared(QueueState), self.shared(Holder)
        for each in (state.ledger, state.groups, holder.line):
            assert {name: it for name, it in vars(each).items() if isinstance(it, dict | set) and it} == {}
        assert (state.shares.allocated, state.shares.in_demand, holder.first(), holder.job) == (
            {},
            [],
            None,
            None,
        )

    def shared(self, kind):
        return self.engine.router.first.plugins["FairQueues"].handle.shared(kind)


def job_of(name):
    return name.rpartition("-")[0]


def configuration():
    return Configuration.model_validate({"profiles": PROFILES, "clientConnection": {"qps": -1}})


@pytest.mark.parametrize(
    "seed",
    [
        23,
        24,
        *(pytest.param(each, marks=pytest.mark.extended) for each in (*range(25, 40), *range(100, 115))),
    ],
)
def test_every_rule_holds_after_every_step(seed):
    async def run():
        history = History(seed)
        rng, steps = history.rng, [history.arrive, history.leave, history.reweigh, history.add_node]
        async with history.leader:
            await history.fail_over()
            for _ in range(20):
                (step,) = rng.choices(steps, [12, 5, 2, 0.5])
                step()
                await asyncio.sleep(0.5 if seed < 100 else 4.5)  # By the later time, some victims have left.
                if (chance := rng.random()) < 0.2:
                    await (
                        history.fail_over() if chance < 0.1 else history.engine.reconfigure(configuration())
                    )
                await history.come_to_rest()
                history.check_at_rest()
                await history.check_that_no_wakeup_was_missed()
            while history.jobs:
                history.leave()
            await asyncio.sleep(5)
            history.check_that_nothing_is_left()

    in_virtual_time(run())
