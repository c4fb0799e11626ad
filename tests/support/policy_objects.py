"""Short ways to write the objects that limit what may be created or evicted."""

from tests.support.builders import manifest

ADMISSION = "admissionregistration.k8s.io/v1"


def quota(hard, name="team", **spec):
    return manifest("v1", "ResourceQuota", name, "default", spec={"hard": hard, **spec})


def limit_range(type="Container", **bounds):
    return manifest("v1", "LimitRange", "bounds", "default", spec={"limits": [{"type": type, **bounds}]})


def namespace(labels=None, annotations=None):
    return manifest(
        "v1", "Namespace", "default", metadata={"labels": labels or {}, "annotations": annotations or {}}
    )


def enforcing(level, version="latest"):
    key = "pod-security.kubernetes.io/enforce"
    return namespace({key: level, f"{key}-version": version})


def budget(name="web", app="web", **spec):
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    return manifest("policy/v1", "PodDisruptionBudget", name, "default", spec=spec)


def rule(resource="pods", group="", operation="CREATE"):
    return {"apiGroups": [group], "operations": [operation], "resources": [resource]}


def webhook(name="injector", kind="MutatingWebhookConfiguration", **fields):
    return manifest(
        ADMISSION, kind, name, webhooks=[{"name": "hook.example.com", "rules": [rule()], **fields}]
    )


def autoscaler(least, most, kind="Deployment", name="web", version="autoscaling/v2"):
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": name},
        "minReplicas": least,
        "maxReplicas": most,
    }
    return manifest(version, "HorizontalPodAutoscaler", name, "default", spec=spec)
