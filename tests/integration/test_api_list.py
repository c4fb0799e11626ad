"""`Api.list` on the real API server."""

import pytest

from kubesched import ApiError
from kubesched.cluster.writes import _client
from kubesched.objects import Object
from tests.support.builders import manifest

RBAC = "rbac.authorization.k8s.io"


class ConfigMap(Object, frozen=True):
    api_version, kind, plural = "v1", "ConfigMap", "configmaps"


class NotFirst(ConfigMap, frozen=True):
    field_selector = "metadata.name!=map-0"


class Role(Object, frozen=True):
    api_version, kind, plural = f"{RBAC}/v9", "Role", "roles"
    fallback_versions = (f"{RBAC}/v1",)


class Absent(Object, frozen=True):
    api_version, kind, plural = "example.com/v1", "Absent", "absents"


async def test_pages_selectors_versions_and_refusals(admin, run_engine, monkeypatch):
    monkeypatch.setattr(_client, "_PAGE_SIZE", 2)
    await admin.create(manifest("v1", "Namespace", "listed"))
    for number, namespace in enumerate(["listed"] * 5 + ["default"]):
        labels = {"example.com/odd": str(number % 2)}
        await admin.create(
            manifest("v1", "ConfigMap", f"map-{number}", namespace, metadata={"labels": labels})
        )
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]
    await admin.create(manifest(f"{RBAC}/v1", "Role", "lister", "listed", rules=rules))
    api = (await run_engine()).client

    async def numbers(*arguments, **options):
        return "".join(sorted(each.name[-1] for each in await api.list(*arguments, **options)))

    assert await numbers(ConfigMap, "listed") == "01234"
    assert await numbers(NotFirst, "listed") == "1234"
    assert await numbers(ConfigMap, labels={"example.com/odd": "1"}) == "135"
    assert await numbers(ConfigMap, labels={"example.com/odd": "1,example.com/odd"}) == ""
    assert [each.manifest()["apiVersion"] for each in await api.list(Role, "listed")] == [f"{RBAC}/v1"]
    with pytest.raises(ApiError, match="not served") as caught:
        await api.list(Absent)
    assert caught.value.status == 404
