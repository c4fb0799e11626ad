"""The shortcut for ordinary pods gives what the general computation does."""

import itertools
import random

from kubesched.objects import Pod
from kubesched.objects._requests import ResizeRules, plain_requests, pod_requests, scoring_requests

QUANTITIES = {
    "cpu": ["0", "100m", "0.1", 1, "1500u"],
    "memory": ["0", "1.1Gi", "200Mi", "8Ei"],
    "hugepages-2Mi": ["2Mi"],
    "example.com/gpu": ["0", "1"],
}
RULES = list(itertools.starmap(ResizeRules, itertools.product([False, True], repeat=2)))


def amounts(rng):
    return {name: rng.choice(QUANTITIES[name]) for name in rng.sample(list(QUANTITIES), rng.randint(0, 4))}


def status_of(rng, container):
    def shown():
        return rng.choices([container["resources"]["requests"], {}, amounts(rng)], [12, 1, 1])[0]

    fields = {"allocatedResources": shown(), "resources": {"requests": shown()}}
    name = container["name"] if rng.random() < 0.95 else "c0"
    return {"name": name, **{key: value for key, value in fields.items() if rng.random() < 0.7}}


def random_pod(rng):
    spec, status = {}, {}
    for part, statuses in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        spec[part] = [
            {
                "name": f"{part[0] if rng.random() < 0.95 else 'c'}{index}",
                "resources": {"requests": amounts(rng)},
                "restartPolicy": rng.choice(["", "Always", "Never"]),
            }
            for index in range(rng.randint(0, 3))
        ]
        status[statuses] = [status_of(rng, each) for each in spec[part] if rng.random() < 0.7]
    resize = {"type": "PodResizePending", "status": "True", "reason": rng.choice(["Infeasible", "Deferred"])}
    for where, key, value in (
        (spec, "overhead", amounts(rng)),
        (spec, "resources", {"requests": amounts(rng)}),
        (status, "resources", {"requests": amounts(rng)}),
        (status, "allocatedResources", amounts(rng)),
        (status, "conditions", [resize]),
    ):
        if rng.random() < 0.1:
            where[key] = value
    return Pod.from_manifest({"metadata": {"name": "p"}, "spec": spec, "status": status})


def test_plain_requests_equal_the_general_ones_under_every_rule():
    rng, compared = random.Random(0), 0
    for _ in range(2000):
        pod = random_pod(rng)
        if plain := plain_requests(pod.spec, pod.status):
            compared += 1
            for rules in RULES:
                total = pod_requests(pod.spec, pod.status, rules)
                general = total, scoring_requests(pod.spec, pod.status, rules, total)
                assert [(it, it._milli) for it in plain] == [(it, it._milli) for it in general], (
                    pod.manifest()
                )
    assert 600 < compared < 1400
