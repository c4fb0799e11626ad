"""Pod signatures: a plugin that has judged a node for one pod need not judge it again for the pod's twin."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from kubesched.framework._nodes import IntArray
from kubesched.framework._plugin import Plugin
from kubesched.framework._status import Status
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.state.cache._view import HYPOTHETICAL, View

# A signature takes 16 bytes a node. Columns are quick to compute again, so fewer of theirs are kept.
_KEPT_PER_NODE, _KEPT_COLUMNS = 256, 16


class Answers:
    """What one Filter or Score said of each row, to pods of one signature.

    An answer holds while its row has the stamp that it had then. Statuses are kept as numbers.
    """

    def __init__(self, rows: int) -> None:
        self.stamps, self.values = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
        self.statuses: list[Status | None] = [None]
        self._numbers: dict[Status | None, int] = {None: 0}

    def recall(self, nodes: View) -> tuple[IntArray, IntArray]:
        """The values for these nodes, and the positions at which they are missing or out of date."""
        rows = nodes.rows
        return self.values[rows], (self.stamps[rows] != nodes.stamps).nonzero()[0]

    def keep(self, nodes: View, positions: IntArray, values: IntArray) -> None:
        rows, stamps = nodes.rows[positions], nodes.stamps[positions]
        if nodes.hypothetical:
            real = stamps != HYPOTHETICAL
            rows, stamps, values = rows[real], stamps[real], values[real]
        self.stamps[rows], self.values[rows] = stamps, values

    def numbers(self, statuses: Iterable[Status | None]) -> IntArray:
        numbers = []
        for status in statuses:
            if status not in self._numbers:
                self._numbers[status] = len(self.statuses)
                self.statuses.append(status)
            numbers.append(self._numbers[status])
        return np.array(numbers, np.int64)

    def distinct(self, numbers: IntArray) -> tuple[Sequence[Status | None], IntArray]:
        """The statuses that occur, and for each number its index among them."""
        if len(self.statuses) <= 8:
            return self.statuses, numbers
        used, which = np.unique(numbers, return_inverse=True)
        return [self.statuses[number] for number in used.tolist()], which


class Signatures:
    """One profile's."""

    def __init__(self, plugins: Mapping[str, Plugin], signers: Iterable[Hook]) -> None:
        self._signers = {hook.plugin: hook for hook in signers}
        # By plugin, point and form: the checks that a column filter refers nodes to are not signed.
        self._answers: dict[tuple[str, str, bool], OrderedDict[Hashable, Answers | None]] = {
            (name, point.title(), not hasattr(plugins[name], point)): OrderedDict()
            for name in self._signers
            for point in plugins[name].reusable
        }

    def answers(self, hook: Hook, pod: Pod, nodes: View) -> Answers | None:
        """The hook's earlier answers to pods like this one, if it lets them be reused."""
        kept = self._answers.get((hook.plugin, hook.point, hook.columns))
        if kept is None or (signature := self._sign(hook.plugin, pod)) is None:
            return None
        seen, answers, rows = signature in kept, kept.pop(signature, None), nodes.cluster_size
        outgrown = answers and (len(answers.stamps) < rows or len(answers.statuses) > 2 * rows + 8)
        # Keeping columns is a loss unless the signature comes again, so they are kept from the second time.
        if outgrown or (answers is None and (seen or not hook.columns)):
            answers = Answers(rows + rows // 8)
        kept[signature] = answers
        if len(kept) > (_KEPT_COLUMNS if hook.columns else _KEPT_PER_NODE):
            kept.popitem(last=False)
        return answers

    def equivalence_key(self, plugins: Iterable[str], pod: Pod) -> Hashable:
        """Equal for pods that all of these plugins cannot tell apart. None unless they all sign."""
        signatures = []
        for name in plugins:
            if name not in self._signers or (signature := self._sign(name, pod)) is None:
                return None
            signatures.append((name, signature))
        return (pod.spec.scheduler_name, pod.priority, *signatures) if signatures else None

    def _sign(self, plugin: str, pod: Pod) -> Hashable:
        hook = self._signers[plugin]
        signature: Hashable = hook.plain(pod)
        try:
            hash(signature)
        except TypeError as error:
            raise hook.error(f"a signature must be hashable, such as a tuple of strings ({error})") from None
        return signature
