"""Pods and nodes as large as a real cluster's. No request, selector or taint changes.

The API server adds the rest: defaults, and `managedFields` for each writer.
"""

import hashlib
import uuid
from datetime import UTC, datetime, timedelta

_STARTED = datetime(2025, 6, 1, tzinfo=UTC)
_APP_IMAGES, _IMAGES_ON_A_NODE = 300, 50  # A kubelet reports at most 50.
_TOKEN = {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
_NODE_CONDITIONS = {
    "MemoryPressure": ("KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    "DiskPressure": ("KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    "PIDPressure": ("KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    "Ready": ("KubeletReady", "kubelet is posting ready status"),
}


def enlarged(manifest):
    """Other kinds stay as they are."""
    enlarge = {"Pod": _pod, "Node": _node}.get(manifest["kind"])
    return enlarge(manifest) if enlarge else manifest


def pod_status(pod, *, ready=True, seconds=0):
    """What its kubelet writes when the readiness probe changes, `seconds` after it first passed."""
    name = pod["metadata"]["name"]
    address = "10.{}.{}.{}".format(*bytes.fromhex(_digest(name)[:6]))

    def of(container):
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": _pinned(container["image"]),
            "containerID": f"containerd://{_digest(name + container['name'])}",
            "state": {"running": {"startedAt": _time(5)}},
            "started": True,
            "ready": ready,
            "restartCount": 0,
            "resources": container.get("resources", {}),
            "allocatedResources": container.get("resources", {}).get("requests"),
            "user": {"linux": {"uid": 1000, "gid": 1000, "supplementalGroups": [1000]}},
            "volumeMounts": container.get("volumeMounts"),
        }

    ended = {"exitCode": 0, "reason": "Completed", "startedAt": _time(1), "finishedAt": _time(4)}
    done = {"state": {"terminated": ended}, "started": False, "ready": True}
    steady = dict.fromkeys(("PodScheduled", "PodReadyToStartContainers", "Initialized"), (True, 0))
    probed = dict.fromkeys(("ContainersReady", "Ready"), (ready, 10 + seconds))
    return {
        "phase": "Running",
        "startTime": _time(0),
        "conditions": [
            {"type": kind, "status": str(holds), "lastTransitionTime": _time(since)}
            for kind, (holds, since) in (steady | probed).items()
        ],
        "containerStatuses": [*map(of, pod["spec"]["containers"])],
        "initContainerStatuses": [of(each) | done for each in pod["spec"].get("initContainers", ())],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "hostIP": "192.0.2.1",
        "hostIPs": [{"ip": "192.0.2.1"}],
    }


def _pod(small):
    metadata, spec = small["metadata"], small["spec"]
    app = metadata["labels"]["app"]
    revision = _digest(app)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{revision[:10]}"}
    recommended = {"name": app, "instance": app, "component": "server", "part-of": "shop", "version": "2.7.1"}
    labels = {f"app.kubernetes.io/{key}": value for key, value in recommended.items()}
    made = {
        **small,
        "metadata": {
            "ownerReferences": [{**owner, "uid": str(uuid.UUID(revision[:32])), "controller": True}],
            **metadata,
            "labels": {**labels, "pod-template-hash": revision[:10], **metadata["labels"]},
            "annotations": {
                "checksum/settings": revision,
                "kubectl.kubernetes.io/default-container": "main",
                "example.com/sandbox": _digest(metadata["name"]),
            },
        },
        "spec": {
            **spec,
            "serviceAccountName": app,
            "initContainers": [{"name": "migrate", "image": _image(_APP_IMAGES), "volumeMounts": [_TOKEN]}],
            "containers": [
                _server(app) | {"resources": spec["containers"][0]["resources"]},
                _log_shipper(app),
            ],
            "securityContext": {
                "runAsUser": 1000,
                "fsGroup": 1000,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": [*spec.get("volumes", ()), *_volumes(app)],
        },
    }
    return made | {"status": pod_status(made)} if "nodeName" in spec else made


def _server(app):
    peers = "accounts", "billing", "catalog", "events", "mail", "orders", "search", "sessions", "stock", "tax"
    own = {"POD_NAME": "metadata.name", "POD_IP": "status.podIP", "NODE_NAME": "spec.nodeName"}
    return {
        "name": "main",
        "image": _image(int(_digest(app), 16) % _APP_IMAGES),
        "args": ["serve", "--settings=/etc/settings/server.yaml", "--log-format=json"],
        "env": [
            *(
                {"name": f"{peer.upper()}_URL", "value": f"http://{peer}.shop.svc.cluster.local:8080"}
                for peer in peers
            ),
            *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in own.items()),
            {"name": "API_KEY", "valueFrom": {"secretKeyRef": {"name": app, "key": "api-key"}}},
        ],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9100}],
        **{
            f"{probe}Probe": {"httpGet": {"path": f"/{probe}", "port": "http"}}
            for probe in ("startup", "liveness", "readiness")
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "settings", "mountPath": "/etc/settings"},
            {"name": "logs", "mountPath": "/var/log"},
            _TOKEN,
        ],
    }


def _log_shipper(app):
    return {
        "name": "logs",
        "image": _image(_APP_IMAGES),
        "env": [{"name": "STREAM", "value": app}],
        "volumeMounts": [{"name": "logs", "mountPath": "/var/log"}, _TOKEN],
    }


def _volumes(app):
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    credentials = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    return [
        {"name": "settings", "configMap": {"name": app}},
        {"name": "logs", "emptyDir": {}},
        {"name": _TOKEN["name"], "projected": {"sources": credentials}},
    ]


def _node(small):
    metadata = small["metadata"]
    machine = _digest(metadata["name"])
    labels = {
        **{f"{prefix}kubernetes.io/os": "linux" for prefix in ("", "beta.")},
        **{f"{prefix}kubernetes.io/arch": "amd64" for prefix in ("", "beta.")},
        "node.kubernetes.io/instance-type": "standard-4",
        "topology.kubernetes.io/region": "north",
        **{f"feature.node.kubernetes.io/cpu-cpuid.FLAG{number}": "true" for number in range(20)},
    }
    annotations = {
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        "example.com/machine": f"shop/workers-{machine[:12]}",
    }
    amounts = {"ephemeral-storage": "200Gi", "hugepages-2Mi": "0", **small["status"]["allocatable"]}
    first = int(machine, 16)
    numbers = [_APP_IMAGES, *((first + 7 * step) % _APP_IMAGES for step in range(_IMAGES_ON_A_NODE - 1))]
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": [
            {"type": kind, "status": str(kind == "Ready"), "reason": reason, "message": message}
            | {"lastHeartbeatTime": _time(60), "lastTransitionTime": _time(0)}
            for kind, (reason, message) in _NODE_CONDITIONS.items()
        ],
        "addresses": [
            {"type": "Hostname", "address": metadata["name"]},
            {"type": "InternalIP", "address": "192.0.2.1"},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {
            **dict.fromkeys(("machineID", "systemUUID", "bootID"), machine[:32]),
            "kernelVersion": "6.8.0",
            "osImage": "Ubuntu 24.04 LTS",
            "operatingSystem": "linux",
            "architecture": "amd64",
            "containerRuntimeVersion": "containerd://2.1.4",
            "kubeletVersion": "v1.34.3",
        },
        "images": [
            {"names": [_pinned(_image(number)), _image(number)], "sizeBytes": (30 + number) * 10**6}
            for number in numbers
        ],
    }
    return {
        **small,
        "metadata": {**metadata, "labels": labels | metadata["labels"], "annotations": annotations},
        "spec": {"providerID": f"example://north/{machine[:20]}", **small["spec"]},
        "status": status,
    }


def _image(number):
    return f"images.example.com/shop/prod/application-{number}:2.7.1"


def _pinned(image):
    return f"{image.partition(':')[0]}@sha256:{_digest(image)}"


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _time(seconds):
    return f"{_STARTED + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"
