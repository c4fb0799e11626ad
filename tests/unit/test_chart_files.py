"""What the chart repeats and that changes most often. tests/integration/test_chart.py compares the rest."""

from importlib.metadata import version

import yaml

from tests.support.deployment import CHART, DEPLOY


def load(path, kind=None):
    return next(each for each in yaml.safe_load_all(path.read_text()) if each.get("kind") == kind)


def test_the_rules_are_those_of_the_kustomize_folders():
    rules = load(CHART / "files/rules.yaml")
    assert rules["scheduler"] + rules["reviews"] == load(DEPLOY / "base/rbac.yaml", "ClusterRole")["rules"]
    assert rules["batch"] == load(DEPLOY / "batch/rbac.yaml", "ClusterRole")["rules"]


def test_the_alerts_are_those_of_the_kustomize_folders():
    (group,) = load(DEPLOY / "monitoring/alerts.yaml", "PrometheusRule")["spec"]["groups"]
    assert load(CHART / "files/alerts.yaml")["rules"] == group["rules"]


def test_both_install_this_version():
    (image,) = load(DEPLOY / "base/kustomization.yaml", "Kustomization")["images"]
    assert load(CHART / "Chart.yaml")["appVersion"] == image["newTag"] == version("kubesched")
