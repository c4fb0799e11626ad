import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.examples import ROOT

OURS = {"kubesched", "kubesched_plugins"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {canonicalize_name(Requirement(each).name) for each in PROJECT["dependencies"]}


def test_what_is_imported_is_declared_and_nothing_else():
    graph = grimp.build_graph(*OURS, include_external_packages=True, cache_dir=None)
    imported = {module.partition(".")[0] for module in graph.modules} - OURS - sys.stdlib_module_names
    providers = packages_distributions()
    assert {canonicalize_name(providers[module][0]) for module in imported} == DECLARED


def test_the_image_pins_every_dependency():
    assert set(re.findall(r"^([\w-]+)==", (ROOT / "requirements/image.txt").read_text(), re.M)) >= DECLARED
