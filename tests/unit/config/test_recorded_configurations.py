"""Verdicts and defaults recorded from kube-scheduler 1.34.3 and 1.21.2 under --write-config-to."""

import json
from pathlib import Path

import pytest
import yaml

from kubesched.config._errors import InputError
from tests.support.configs import saved, settings

CASES = [*map(json.loads, (Path(__file__).parents[2] / "data/configs.jsonl").read_text().splitlines())]
KINDER = {
    "v1-old-resource-lock",
    "v1-queue-sort-differs",
    "v1-unknown-plugin",
    "v1beta1-bind-address-port-zero",
    "v1beta1-reweight-without-disabling",
    "policy-removed-predicate",
    "policy-extender-timeout-as-text",
}
STRICTER = {"v1-two-yaml-documents": "second document"}
OURS_TO_CHOOSE = ("resourceName", "kubeconfig", "contentType", "acceptContentTypes")


def assert_holds(actual, expected, path=""):
    if isinstance(expected, dict):
        for key in expected.keys() - set(OURS_TO_CHOOSE):
            assert_holds((actual or {}).get(key), expected[key], f"{path}.{key}")
    elif path.endswith(".pluginConfig"):
        assert_holds(*({entry["name"]: entry for entry in each} for each in (actual, expected)), path)
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual or (), expected, strict=True)):
            assert_holds(*pair, f"{path}[{index}]")
    else:
        assert (actual or None) == (expected or None), path


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
async def test_same_verdict_and_defaults(case, tmp_path):
    flag = "--policy-config-file" if case["dialect"] == "policy" else "--config"
    written, again = tmp_path / "written.yaml", tmp_path / "again.yaml"
    running = settings(flag, saved(tmp_path, case["text"]), "--write-config-to", written)
    if case["name"] in STRICTER or not (case["accepted"] or case["name"] in KINDER):
        with pytest.raises(InputError) as refusal:
            await running
        mention = STRICTER.get(case["name"]) or case["mentions"]
        assert mention.lower() in str(refusal.value).replace(str(tmp_path), "").lower()
        return
    assert await running is None
    assert_holds(yaml.safe_load(written.read_text()), case.get("effective") or {})
    await settings("--config", written, "--write-config-to", again)
    assert again.read_text() == written.read_text()
