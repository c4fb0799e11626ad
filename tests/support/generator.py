"""Seeded clusters, pods to place on them, and changes. An API server accepts all of it."""

import itertools
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.support.builders import HOST, manifest, priority_class
from tests.support.generated_rules import EFFECTS, NAMESPACES, NODE_LABELS, POD_LABELS, TEAMS, Rules

FEATURES = ("resources", "ports", "taints", "selection", "spread", "affinity", "workloads", "priorities")
PRIORITIES = (-2_000_000_000, -5, 10, 100, 1000)
GPU, HUGE = "example.com/gpu", "hugepages-2Mi"
IMAGES = {"app:1": 900 << 20, "tools:latest": 300 << 20, "host:5000/db:latest": 2500 << 20, "tiny:1": 1 << 20}
GATED = [{"name": "example.com/held"}]

_CONTROLLERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}
_PRIORITY_NAMES = {value: f"priority-{index}" for index, value in enumerate(PRIORITIES)}


class Step(NamedTuple):
    verb: str
    """create, patch, status (a patch of that), terminate or delete."""
    manifest: dict
    change: dict | None = None


def fixtures():
    """What every generated cluster relies on."""
    namespaces = [manifest("v1", "Namespace", name) for name in NAMESPACES]
    never = priority_class("patient", 500, preemptionPolicy="Never")
    return [*namespaces, never, *(priority_class(name, value) for value, name in _PRIORITY_NAMES.items())]


def _containers(spec):
    return [*spec["containers"], *spec.get("initContainers", ())]


def _ports(container):
    return [(port["protocol"], port["hostPort"]) for port in container.get("ports", ())]


class Generator(Rules):
    """A cluster uses some of the features, since with all of them at once hardly any pod fits."""

    def __init__(self, rng, features, profiles=("default-scheduler",)):
        super().__init__(rng, features)
        self.profiles = profiles
        self.nodes, self.pods, self.others = [], [], []
        self._serial = itertools.count()
        self._namespaces = NAMESPACES if self._chance(0.5) else NAMESPACES[:1]

    def populate(self, nodes, pods):
        steps = [self._relabel_namespace(name) for name in NAMESPACES]
        steps += [self._add_node() for _ in range(nodes)] + [self._add_pod() for _ in range(pods)]
        steps += [self._add_workload() for _ in range(5 * ("workloads" in self.features))]
        return steps + [self._add_budget() for _ in range(self._few(3) * ("priorities" in self.features))]

    def change(self):
        """The steps of one change, to be taken in order."""
        options = [self._change_node, self._change_pod, self._change_pod, self._change_other]
        return self._pick(*options)()

    def pending(self):
        pod = self._pod(placed=False)
        pod["spec"]["schedulerName"] = self._pick(*self.profiles)
        return pod

    def nominated(self, pod):
        """The pod with a nomination, held in the queue by a gate."""
        status = {"nominatedNodeName": self._pick(*self._node_names)}
        return {**pod, "spec": {**pod["spec"], "schedulingGates": GATED}, "status": status}

    # Changes

    def _add_node(self, name=None):
        if name is None:
            self._node_names.append(name := f"node-{len(self._node_names)}")
        images = [{"names": [each], "sizeBytes": IMAGES[each]} for each in self._sample(IMAGES, self._few(2))]
        labels = {HOST: name, **self._labels(NODE_LABELS, 0.85)}
        status = {"allocatable": self._allocatable(), "images": images}
        node = manifest(
            "v1", "Node", name, metadata={"labels": labels}, spec=self._node_spec(), status=status
        )
        self.nodes.append(node)
        return Step("create", node)

    def _add_pod(self):
        pod = self.nominated(self.pending()) if self._uses("priorities", 0.15) else self._pod(placed=True)
        self.pods.append(pod)
        return Step("create", pod)

    def _change_node(self):
        absent = sorted({*self._node_names} - {node["metadata"]["name"] for node in self.nodes})
        if self._chance(0.15) or len(self.nodes) < 2:
            return [self._add_node(self._pick(None, *absent))]
        node = self._pick(*self.nodes)
        match self._pick("labels", "labels", "spec", "room", "delete", "again"):
            case "labels":
                return [Step("patch", node, self._relabelling(NODE_LABELS))]
            case "spec":
                return [Step("patch", node, {"spec": self._node_spec()})]
            case "room":
                return [Step("status", node, {"status": {"allocatable": self._allocatable()}})]
            case verb:
                self.nodes.remove(node)
                again = [self._add_node(node["metadata"]["name"])] if verb == "again" else []
                return [Step("delete", node), *again]

    def _change_pod(self):
        if self._chance(0.25) or not self.pods:
            return [self._add_pod()]
        pod = self._pick(*self.pods)
        placed = "nodeName" in pod["spec"]
        verbs = ("resize", "terminate", "finish") if placed else ("move", "move")
        match self._pick("labels", "labels", "delete", "again", *verbs):
            case "labels":
                return [Step("patch", pod, self._relabelling(POD_LABELS))]
            case "move":
                name = self._pick(None, *self._node_names)
                return [Step("status", pod, {"status": {"nominatedNodeName": name}})]
            case "resize":
                return [Step("status", pod, {"status": self._resizing(pod["spec"])})]
            case "terminate":
                condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
                marked = [Step("status", pod, {"status": {"conditions": [condition]}})]
                return [*marked * self._chance(0.7), Step("terminate", pod)]
            case "finish":
                self.pods.remove(pod)
                return [Step("status", pod, {"status": {"phase": self._pick("Succeeded", "Failed")}})]
            case "delete":
                self.pods.remove(pod)
                return [Step("delete", pod)]
        self.pods.remove(pod)
        created = self._add_pod()
        created.manifest["metadata"] |= {key: pod["metadata"][key] for key in ("name", "namespace")}
        return [Step("delete", pod), created]

    def _change_other(self):
        if self.others and self._chance(0.4):
            return [Step("delete", self.others.pop(self.rng.randrange(len(self.others))))]
        if self._uses("workloads", 0.6):
            return [self._add_workload()]
        if self._uses("priorities", 0.5):
            return [self._add_budget()]
        if "affinity" in self.features:
            return [self._relabel_namespace(self._pick(*self._namespaces))]
        return self.change()

    def _relabel_namespace(self, name):
        return Step("patch", manifest("v1", "Namespace", name), self._relabelling(TEAMS))

    def _relabelling(self, vocabulary):
        key = self._pick(*vocabulary)
        return {"metadata": {"labels": {key: self._pick(None, *vocabulary[key])}}}

    def _add_workload(self):
        kind, labels = self._pick("Service", *_CONTROLLERS), self._labels(POD_LABELS, 0.3)
        if kind == "Service":
            return self._add_other("v1", kind, {"clusterIP": "None", "selector": labels})
        labels = labels or {"app": "web"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "c"}]}}
        spec = {"template": template, "selector": {"matchLabels": labels}}
        if kind == "ReplicationController":
            spec["selector"] = self._pick(None, labels)
        elif self._chance(0.3) and "rev" not in labels:
            spec["selector"]["matchExpressions"] = [{"key": "rev", "operator": "NotIn", "values": ["1"]}]
        return self._add_other(_CONTROLLERS[kind], kind, spec)

    def _add_budget(self):
        disrupted = {pod["metadata"]["name"]: "2030-01-01T00:00:00Z" for pod in self._sample(self.pods, 3)}
        status = {"disruptionsAllowed": self._pick(0, 0, 1, 2), "disruptedPods": self._pick({}, disrupted)}
        spec = {"minAvailable": 1, "selector": self._selector(POD_LABELS)}
        return self._add_other("policy/v1", "PodDisruptionBudget", spec, status=status)

    def _add_other(self, api_version, kind, spec, **fields):
        name, namespace = f"{kind.lower()}-{next(self._serial)}", self._pick(*self._namespaces)
        self.others.append(manifest(api_version, kind, name, namespace, spec=spec, **fields))
        return Step("create", self.others[-1])

    # Nodes

    def _node_spec(self):
        keys = self._sample(("spot", "team"), self._few(2) * ("taints" in self.features))
        taints = [{"key": key, "value": self._pick("", "x"), "effect": self._pick(*EFFECTS)} for key in keys]
        return {"taints": taints, "unschedulable": self._uses("taints", 0.15)}

    def _allocatable(self):
        amounts = {"cpu": self._pick("2", "3500m", "4", "4"), "memory": self._pick("4Gi", "7.7Gi", "16G")}
        if "resources" not in self.features:
            return amounts | {"pods": "110", "cpu": amounts["cpu"] if "priorities" in self.features else "32"}
        return amounts | {
            "pods": self._pick("3", "110", "110", "110"),
            "ephemeral-storage": self._pick("0", "10Gi", "95491281146"),
            GPU: self._pick("0", "2", "4"),
            HUGE: self._pick("0", "64Mi", "1Gi"),
        }

    # Pods

    def _pod(self, *, placed):
        serial, labels = next(self._serial), self._labels(POD_LABELS, self._pick(0.3, 0.9, 0.9))
        metadata = {"labels": labels, "namespace": self._pick(*self._namespaces)}
        spec = self._workload(large=not placed and "priorities" in self.features)
        often = 0.25 if placed else 0.6
        affinity = {
            kind: self._pod_affinity(labels, required=required)
            for kind, required in (("podAffinity", 0.4), ("podAntiAffinity", 0.6))
            if self._uses("affinity", often)
        }
        if not placed and self._uses("selection", 0.7):
            affinity["nodeAffinity"] = self._node_affinity()
        if not placed and self._uses("selection", 0.2):
            spec["nodeSelector"] = self._labels(NODE_LABELS, 0.3)
        if not placed and self._uses("spread", 0.8):
            spec["topologySpreadConstraints"] = self._constraints(labels)
        if self._uses("taints", 0.6):
            spec["tolerations"] = [self._toleration() for _ in range(1 + self._few(2))]
        if self._uses("priorities", 0.85):
            value = self._pick(*(PRIORITIES if placed else (*PRIORITIES[2:], 1000, 1000, 500)))
            spec |= {"priority": value, "priorityClassName": _PRIORITY_NAMES.get(value, "patient")}
            spec |= {"preemptionPolicy": "Never"} if value == 500 else {}
        owners = [each for each in self.others if each["kind"] in _CONTROLLERS]
        if owners and self._chance(0.7):
            owner = self._pick(*owners)
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"uid": "owner"}
            reference |= {"name": owner["metadata"]["name"], "controller": self._chance(0.9)}
            metadata |= {"ownerReferences": [reference], "namespace": owner["metadata"]["namespace"]}
        pod = manifest("v1", "Pod", f"pod-{serial}", metadata=metadata, spec=spec | {"affinity": affinity})
        if placed:
            # No two start together: kube-scheduler orders such victims by chance.
            started = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(self.rng.randrange(99), serial)
            names = self._node_names  # Each node gets one pod before any gets more.
            self._place(pod["spec"], names[serial] if serial < len(names) else self._pick(*names))
            pod["status"] = {"phase": "Running", "startTime": started.strftime("%Y-%m-%dT%H:%M:%SZ")}
            pod["status"] |= self._resizing(spec) if self._uses("resources", 0.25) else {}
        return pod

    def _place(self, spec, node_name):
        """Without its host port if that is taken: no kubelet would run both pods."""
        spec["nodeName"] = node_name
        neighbours = [pod["spec"] for pod in self.pods if pod["spec"].get("nodeName") == node_name]
        taken = [port for other in neighbours for each in _containers(other) for port in _ports(each)]
        for container in _containers(spec):
            if any(port in taken for port in _ports(container)):
                del container["ports"]

    def _workload(self, *, large):
        count = 1 + self._uses("resources", 0.3)
        spec = {"containers": [self._container(f"main-{index}") for index in range(count)]}
        if large and self._chance(0.7):
            spec["containers"][0]["resources"] = {"requests": {"cpu": self._pick("2", "3", "3500m", "4")}}
        if self._uses("resources", 0.3):
            spec["initContainers"] = [
                self._container(f"init-{index}") | self._pick({}, {"restartPolicy": "Always"})
                for index in range(1 + self._few(2))
            ]
        elif count == 1 and not large and self._uses("resources", 0.35):
            spec["containers"][0]["resources"] = {"requests": self._labels({"cpu": ("0", "100m")}, 0.5)}
            requests = self._labels({"cpu": ("200m", "1"), "memory": ("100Mi", "1.1Gi")}, 0.6)
            limits = self._labels({"cpu": ("1", "2"), "memory": ("2Gi",)}, 0.4)
            spec["resources"] = {"requests": requests, "limits": limits}
            if (requests or limits) and self._chance(0.2):
                limits[HUGE] = "32Mi"
        if self._uses("ports", 0.6):
            port = {"containerPort": self._pick(80, 81), "protocol": self._pick("TCP", "TCP", "UDP")}
            port |= {
                "hostPort": port["containerPort"],
                "hostIP": self._pick("", "0.0.0.0", "10.0.0.1", "::1"),
            }
            self._pick(*_containers(spec))["ports"] = [port]
        return spec

    def _container(self, name):
        resources = {"requests": self._amounts()}
        if resources["requests"] and self._uses("resources", 0.3):
            optional = {GPU: ("0", "1", "2"), HUGE: ("32Mi", "64Mi"), "ephemeral-storage": ("1G", "6Gi")}
            resources["limits"] = self._labels(optional, 0.5)
            resources["requests"] |= resources["limits"]
        image = self._pick("app:1", "tools", "host:5000/db", "tiny:1", "absent")
        return {"name": name, "image": image, "resources": resources}

    def _amounts(self):
        memory = ("0", "100Mi", "1.1Gi", "0.7Gi", "1500m", "1G")  # Three of these are not whole bytes.
        return self._labels({"cpu": ("0", "333m", "500m", "1", "1", "1500m"), "memory": memory}, 0.8)

    def _resizing(self, spec):
        def statuses(containers):
            return [
                {"name": each["name"], "allocatedResources": self._pick(None, self._amounts())}
                | {"resources": self._pick(None, {}, *[{"requests": self._amounts()}] * 3)}
                for each in containers
            ]

        pending = {
            "type": "PodResizePending",
            "status": "True",
            "reason": self._pick("Infeasible", "Deferred"),
        }
        return {
            "containerStatuses": statuses(spec["containers"]),
            "initContainerStatuses": statuses(spec.get("initContainers", ())),
            "conditions": self._pick([], [pending]),
        }
