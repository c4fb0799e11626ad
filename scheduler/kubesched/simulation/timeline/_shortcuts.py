"""What the scheduler can leave undone over months of virtual time, without placing any pod differently."""

from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.input._timing import Timetable

_BUILT_IN, _QUEUE = "kubesched_plugins.", "Queue"


def spare_needless_work(box: Sandbox, timetable: Timetable) -> None:
    engine = box.engine
    plugins = {name: each for profile in engine.profiles.values() for name, each in profile.plugins.items()}
    built_in = {name for name, each in plugins.items() if type(each).__module__.startswith(_BUILT_IN)}
    # Only the reasons at the end are reported.
    engine.reporter.writes_reasons = False
    # No event is missed here, which the periodic retry makes up for. Other authors' plugins may count on it.
    engine.queue.policy.times_out = lambda names: not built_in.issuperset(names)
    # The bounds allow for preemption by priority, but not for queues that take back what they have lent.
    has_queues = any(each.kind == _QUEUE for each in timetable.sources()) or any(
        kind.kind == _QUEUE and each.objects for kind, each in engine.reflectors.items()
    )
    engine.loop.trusts_bounds = not has_queues and built_in == plugins.keys()
