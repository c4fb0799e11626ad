"""The `kubectl` commands that carry a plan out."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from kubesched.objects import Pod
from kubesched.simulation.controllers._names import digest
from kubesched.simulation.scenarios._drain import has_empty_dir

_MARK = "kubesched/evict"
_NAMES_A_LINE = 20


class Kubectl:
    def __init__(self, flags: Sequence[str]) -> None:
        """Every command gets the `flags`, so that it goes to the cluster that was read."""
        self._flags = flags

    def cordon(self, nodes: Sequence[str], verb: str = "cordon") -> Iterator[str]:
        for start in range(0, len(nodes), _NAMES_A_LINE):
            yield self._line([verb], nodes[start : start + _NAMES_A_LINE])

    def drain(self, node: str, leaving: Collection[Pod], *flags: str) -> str:
        deletes = ["--delete-emptydir-data"] * any(map(has_empty_dir, leaving))
        return self._line(["drain"], [node], "--ignore-daemonsets", *deletes, *flags)

    def evict(self, pod: Pod, others: Collection[Pod]) -> Iterator[str]:
        """Evict one pod and none of the `others` on its node.

        A drain with a selector is kubectl's only command that goes through the Eviction API, retries while a
        budget refuses, and waits. So a pod is given a label, unless its own tell it from the others.
        """
        selector = pod.labels
        if not selector or any(selector.items() <= each.labels.items() for each in others):
            selector = {_MARK: digest([pod.key, pod.uid])}
            mark = f"{_MARK}={selector[_MARK]}"
            yield self._line(
                ["label", "pod"], [pod.name, mark], f"--namespace={pod.namespace}", "--overwrite"
            )
        pairs = ",".join(f"{key}={value}" for key, value in selector.items())
        yield self.drain(pod.node_name, [pod], f"--pod-selector={pairs}")

    def _line(self, verb: Sequence[str], names: Sequence[str], *flags: str) -> str:
        if any(
            name.startswith("-") for name in names
        ):  # Only a file can hold such a name. It must not be a flag.
            return shlex.join(["kubectl", *verb, *flags, *self._flags, "--", *names])
        return shlex.join(["kubectl", *verb, *names, *flags, *self._flags])
