"""Pods with the same `example.com/team` label start together, once `example.com/team-size` of them exist.

To make room, a team may evict pods labelled `example.com/spare`, unless they have a higher priority.
"""

from itertools import compress

import numpy as np

from kubesched import CycleState, Gang, Plan, Plugin, Pod, Status, Verdicts, WakeOn

TEAM, SIZE, SPARE = "example.com/team", "example.com/team-size", "example.com/spare"


def team_of(pod: Pod) -> list[tuple[str, str]]:
    return [(pod.namespace, pod.labels[TEAM])] if TEAM in pod.labels else []


class Teams(Plugin):
    watches = (Pod,)

    def gang(self, pod: Pod) -> Gang | Status | None:
        if TEAM not in pod.labels:
            return None
        if not (size := pod.labels.get(SIZE, "")).isdecimal():
            return Status.unresolvable(f"its label {SIZE} must be a number")
        (key,) = team_of(pod)
        members = self.handle.store(Pod).lookup(team_of, key)
        return Gang(name=f"team {'/'.join(key)}", members=members, min_members=int(size))

    def wake_on(self) -> list[WakeOn]:
        return []  # A new member is tried anyway, and brings the others with it.

    async def post_filter(self, state: CycleState, pod: Pod, verdicts: Verdicts) -> Plan | Status:
        """Each member that fits nowhere comes here. Nobody is evicted unless the whole team then fits."""
        if TEAM not in pod.labels:
            return Status.unschedulable()
        nodes = self.handle.nodes
        residents = nodes.residents(below_priority=pod.priority + 1)
        spare = np.array([SPARE in each.labels for each in residents], bool)
        emptied = await self.handle.run_filters(state, pod, residents.without(spare))
        for position in np.flatnonzero(emptied.feasible).tolist():
            if victims := list(compress(residents, spare & (residents.position == position))):
                return Plan(nominated_node=nodes[position].name, victims=victims)
        return Status.unschedulable("no node has enough spare pods.")
