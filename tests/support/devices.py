"""Short ways to write the manifests of dynamic resource allocation."""

import uuid

from tests.support.builders import manifest, pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"
OWN = f'device.attributes["{DRIVER}"]'


def device(name, memory=None, *, fields=None, **attributes):
    """An attribute is a bool, an int, a string, or spelled out, as in `{"version": "1.0.0"}`."""
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {key: v if isinstance(v, dict) else {kinds[type(v)]: v} for key, v in attributes.items()}
    capacity = {"capacity": {"memory": {"value": memory}}} if memory else {}
    return {"name": name, "attributes": typed, **capacity, **(fields or {})}


def gpus(count, **attributes):
    return [device(f"gpu-{number}", **attributes) for number in range(count)]


def resource_slice(name, devices, *, pool=None, generation=1, slices=1, driver=DRIVER, **where):
    """Unless told otherwise, the whole pool of the node that it is named after."""
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "pool": pool, "devices": devices, **(where or {"nodeName": name})}
    return manifest(API, "ResourceSlice", name, spec=spec)


def device_class(name="gpu", *expressions, **spec):
    selectors = _selectors(expressions or [f'device.driver == "{DRIVER}"'])
    return manifest(API, "DeviceClass", name, spec={"selectors": selectors, **spec})


def request(name="r", *expressions, count=None, of="gpu", **fields):
    """`count` may be "All". Left out, it is the API server's default."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count} if count else {}
    exactly = {"deviceClassName": of, "selectors": _selectors(expressions), **amount, **fields}
    return {"name": name, "exactly": exactly}


def first_available(name, *requests):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def same(attribute, *requests):
    qualified = attribute if "/" in attribute else f"{DRIVER}/{attribute}"
    return {"matchAttribute": qualified, "requests": list(requests)}


def opaque(setting, *requests):
    config = {"opaque": {"driver": DRIVER, "parameters": {"setting": setting}}}
    return {**config, "requests": list(requests)} if requests else config


def claim(name, *requests, namespace="default", metadata=None, **devices):
    spec = {"devices": {"requests": list(requests or [request()]), **devices}}
    return manifest(API, "ResourceClaim", name, namespace, metadata=metadata or {}, spec=spec)


def allocated(name, node, *devices, users=(), admin=False, namespace="default"):
    """A claim that holds these devices of a node's own pool. `users` are the UIDs of pods."""
    access = {"adminAccess": True} if admin else {}
    results = [{"request": "r", "driver": DRIVER, "pool": node, "device": each, **access} for each in devices]
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": only(node)},
        "reservedFor": [{"resource": "pods", "name": f"pod-{uid}", "uid": uid} for uid in users],
    }
    wanted = request(count=len(devices), **access)
    return {
        **claim(name, wanted, namespace=namespace, metadata={"finalizers": [FINALIZER]}),
        "status": status,
    }


def only(node):
    return {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    }


def labelled(**labels):
    expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
    return {"nodeSelectorTerms": [{"matchExpressions": expressions}]}


def consumer(name, *claims, **fields):
    """A pod that uses these claims, or the claim of its own name."""
    used = [{"name": f"c{index}", "resourceClaimName": each} for index, each in enumerate(claims or [name])]
    return pod(name, fields.pop("cpu", "10m"), resourceClaims=used, **fields)


def templated(name, **status):
    """A pod with a claim from the template `gpu`. Pass `resourceClaimName` for what its controller found."""
    used = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    statuses = [{"name": "gpu", **status}] if status else []
    return pod(name, "10m", resourceClaims=used, status={"resourceClaimStatuses": statuses})


def held(claim):
    """What a claim was given, as `request=pool/device` in order."""
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return " ".join(f"{each['request']}={each['pool']}/{each['device']}" for each in results)


def without_empty(value):
    """As the API server stores it."""
    if isinstance(value, dict):
        return {key: without_empty(item) for key, item in value.items() if item != []}
    return [without_empty(item) for item in value] if isinstance(value, list) else value


def _selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


GATES = dict.fromkeys(
    (
        "DRADeviceTaints",
        "DRAPartitionableDevices",
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRAExtendedResource",
    ),
    True,
)
RESOURCE = "example.com/gpu"


def gate_flag(gates):
    return f"--feature-gates={','.join(f'{gate}={str(on).lower()}' for gate, on in gates.items())}"


def tainted(name, effect="NoSchedule", key="ill", **taint):
    return device(name, fields={"taints": [{"key": key, "effect": effect, **taint}]})


def taint_rule(selector, effect="NoSchedule", version="v1alpha3"):
    spec = {"taint": {"key": "ill", "effect": effect}}
    selection = {} if selector is None else {"deviceSelector": selector}
    return manifest(f"resource.k8s.io/{version}", "DeviceTaintRule", "rule", spec=spec | selection)


def counter_set(name="gpu-0", **counters):
    return {"name": name, "counters": {key: {"value": value} for key, value in counters.items()}}


def partition(name, of="gpu-0", *, fields=None, **counters):
    consumed = {"counterSet": of, "counters": counter_set(**counters)["counters"]}
    return device(name, fields={"consumesCounters": [consumed], **(fields or {})}, profile=name.split("-")[0])


def shareable(name="gpu-0", memory="8Gi", **policy):
    capacity = {"memory": {"value": memory, **({"requestPolicy": policy} if policy else {})}}
    return device(name, fields={"allowMultipleAllocations": True, "capacity": capacity}, id=name)


def share(memory, name="r", **fields):
    return request(name, capacity={"requests": {"memory": memory}}, **fields)


def allocated_share(name, node, device, memory, **fields):
    held = allocated(name, node, device, **fields)
    identity = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    held["status"]["allocation"]["devices"]["results"][0] |= {
        "shareID": identity,
        "consumedCapacity": {"memory": memory},
    }
    return held


def attachable(name="far", **fields):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    return device(name, fields=conditions | fields)


def reporting(condition, pool="n1", device="far"):
    """A patch in which the driver says that this condition is true."""
    true = {"type": condition, "status": "True", "reason": "Tried", "message": "so it is"}
    conditions = [{**true, "lastTransitionTime": "2026-01-01T00:00:00Z"}]
    return {
        "status": {"devices": [{"driver": DRIVER, "pool": pool, "device": device, "conditions": conditions}]}
    }


def container(name, count, resource=RESOURCE, **fields):
    amounts = {resource: str(count)}
    resources = {"requests": {"cpu": "10m", **amounts}, "limits": amounts}
    return {"name": name, "image": "pause", "resources": resources, **fields}


def extended(name, count=1, resource=RESOURCE, **fields):
    """A pod that asks for an extended resource."""
    return pod(name, **{"containers": [container("main", count, resource)], **fields})
