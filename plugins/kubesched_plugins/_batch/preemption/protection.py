"""The annotations with which Volcano's users protect a job from preemption."""

import logging
from datetime import datetime, timedelta
from functools import lru_cache

from pydantic import TypeAdapter, ValidationError

from kubesched import Duration, Handle, Pod
from kubesched_plugins._gangs.job_sort import JobOrder

logger = logging.getLogger(__name__)
PREEMPTABLE, COOLDOWN = "volcano.sh/preemptable", "volcano.sh/cooldown-time"
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_DURATION = TypeAdapter[float](Duration)
_LONGEST = timedelta(days=36_500).total_seconds()


class Protection:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._order = handle, handle.shared(JobOrder)
        self._warn = lru_cache(1024)(logger.warning)

    def is_preemptable(self, pod: Pod) -> bool:
        value = self._setting(pod, PREEMPTABLE)
        if value is not None and value.lower() not in (*_TRUE, *_FALSE):
            self._warn("Pod %s: %s is %r, which counts as false", pod.key, PREEMPTABLE, value)
        return value is None or value.lower() in _TRUE

    def cooldown_left(self, pod: Pod) -> float:
        """In seconds. It runs from the pod's binding, so a pod that only has a reservation has none."""
        if (value := self._setting(pod, COOLDOWN)) is None:
            return 0
        try:
            seconds = min(_DURATION.validate_python(value), _LONGEST)
        except ValidationError:
            self._warn("Pod %s: %s is %r, which is no duration and is ignored", pod.key, COOLDOWN, value)
            return 0
        scheduled, since = pod.condition("PodScheduled"), pod.status.start_time
        if scheduled and scheduled.status == "True" and scheduled.last_transition_time:
            since = datetime.fromisoformat(scheduled.last_transition_time)
        if since is None:
            return 0 if pod.uid in self._handle.waiting_pods else seconds
        return max(seconds - (self._handle.now() - since).total_seconds(), 0)

    def _setting(self, pod: Pod, key: str) -> str | None:
        """From the pod's annotations or labels, or else from its group's."""
        for obj in filter(None, (pod, self._order.group(pod))):
            if (value := obj.annotations.get(key, obj.labels.get(key))) is not None:
                return value
        return None
