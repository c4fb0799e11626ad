"""PreScore, Score and NormalizeScore."""

from time import perf_counter

import numpy as np

from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray
from kubesched.framework._plugin import MAX_SCORE, PLUGIN_FAULTS
from kubesched.framework._status import Code, Status
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.runtime._profile import Profile
from kubesched.runtime._supervisor import Supervisor
from kubesched.state.cache._view import View

_INT64 = np.dtype(np.int64)


async def score(
    profile: Profile, state: CycleState, pod: Pod, nodes: View, verdicts: Verdicts | None = None
) -> dict[str, IntArray]:
    """Each plugin's weighted score for each node. Give `verdicts` only if they cover the whole cluster."""
    with profile.timers.point("PreScore"):
        skipped = await _prepare(profile, state, pod, nodes)
    with profile.timers.point("Score"):
        return {
            hook.plugin: await _weighted(profile, hook, state, pod, nodes, verdicts)
            for hook in profile.score
            if hook.plugin not in skipped
        }


async def _prepare(profile: Profile, state: CycleState, pod: Pod, nodes: View) -> set[str]:
    """The plugins that skip this pod."""
    skipped = set()
    for hook in profile.pre_score:
        result = await hook(state, pod, nodes) if hook.is_async else hook.plain(state, pod, nodes)
        if isinstance(result, Status) and result.code is Code.SKIP:
            skipped.add(hook.plugin)
        elif status := hook.status(result):
            raise hook.error(status.message)
    return skipped


async def _weighted(
    profile: Profile, hook: Hook, state: CycleState, pod: Pod, nodes: View, verdicts: Verdicts | None
) -> IntArray:
    if cache := profile.signatures.cache_for(hook, pod, nodes):
        # A column hook costs the same for one node as for a few, so it also scores those of later samples.
        scores = await cache.get(
            nodes,
            lambda view, positions: _raw(profile, hook, state, pod, view.select(positions)),
            prefetch=verdicts if hook.columns else None,
        )
    else:
        scores = await _raw(profile, hook, state, pod, nodes)
    if normalize := profile.normalize_score.get(hook.plugin):
        scores = _integers(normalize, await normalize(state, pod, scores), len(nodes))
    worst = int(scores.view(np.uint64).argmax())  # Negative numbers are huge as unsigned ones.
    if not 0 <= scores.item(worst) <= MAX_SCORE:
        raise hook.error(f"gave {nodes[worst].name} the score {scores[worst]}, not one from 0 to {MAX_SCORE}")
    weight = profile.spec.weights[hook.plugin]
    return scores if weight == 1 else scores * weight


async def _raw(profile: Profile, hook: Hook, state: CycleState, pod: Pod, nodes: View) -> IntArray:
    if not hook.columns:
        raw = await _by_node(profile, hook, state, pod, nodes)
    else:
        raw = await hook(state, pod, nodes) if hook.is_async else hook.plain(state, pod, nodes)
    return _integers(hook, raw, len(nodes))


async def _by_node(profile: Profile, hook: Hook, state: CycleState, pod: Pod, nodes: View) -> list[object]:
    infos, method = nodes.infos, hook.method
    if not hook.is_async:
        began = perf_counter()
        try:
            return [method(state, pod, node) for node in infos]
        except PLUGIN_FAULTS as error:
            raise hook.crashed(error) from error
        finally:
            hook.ran_batch(perf_counter() - began)
    scores: list[object] = [0] * len(infos)

    async def one(position: int, supervisor: Supervisor) -> None:
        scores[position] = await hook.under(supervisor, state, pod, infos[position])

    await profile.fan_out.run(one, iter(range(len(infos))))
    return scores


def _integers(hook: Hook, result: object, size: int) -> IntArray:
    if type(result) is np.ndarray and result.dtype == _INT64 and result.shape == (size,):
        return result
    try:
        scores = np.asarray(result)
    except ValueError:
        scores = np.empty(0)
    if scores.shape == (size,) and scores.dtype.kind in "iub":
        return scores.astype(np.int64, copy=False)
    for each in result if isinstance(result, list) else [result]:
        if isinstance(each, Status):
            raise hook.error(each.message or f"returned {each.code.value} instead of a score")
        if isinstance(result, list) and not isinstance(each, int | np.integer):
            raise hook.error(f"must give one integer for each node, not {each!r:.60}")
    raise hook.error(f"must give one integer for each node, not {scores.size} of type {scores.dtype}")
