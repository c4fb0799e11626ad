"""What is public stays. A name or an optional argument may be added, and never taken away."""

import pkgutil
import re

import kubesched
import kubesched_plugins
from tests.support.examples import ROOT
from tests.support.surface import MODULES, PUBLIC, describe, members


def test_the_surface_is_as_recorded():
    """After an addition: python -m tests.support.surface > tests/data/public_api.txt"""
    assert describe() == (ROOT / "tests/data/public_api.txt").read_text()


def test_the_reference_has_every_name_with_its_members():
    names = (ROOT / "docs/reference/api.md").read_text().partition("\n## Scheduler\n")[0]
    rows = re.findall(r"^\| `(\w+)(.*)", names, re.M)
    assert sorted(name for name, _ in rows) == sorted(PUBLIC)
    for name, row in rows:
        code = re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", f"`{name}{row}")))
        assert [each for each in members(PUBLIC[name]) if each not in code and each[0] != "_"] == [], name


def test_every_other_module_is_underscored_or_empty():
    for root in (kubesched, kubesched_plugins):
        for found in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            if "._" not in found.name and found.name not in {module.__name__ for module in MODULES}:
                package = pkgutil.resolve_name(found.name)
                assert found.ispkg, found.name
                public = [value for name, value in vars(package).items() if not name.startswith("_")]
                assert [each for each in public if not hasattr(each, "__path__")] == [], found.name
