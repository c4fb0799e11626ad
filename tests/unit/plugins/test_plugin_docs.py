"""The code in docs/writing-plugins.md. tests/integration/test_examples.py runs that of docs/embedding.md."""

import asyncio
import inspect
import re
import sys
from types import ModuleType

from kubesched import Scheduler
from tests.support.examples import EXAMPLES, ROOT, blocks


def test_the_tutorial_passes_its_own_tests(monkeypatch):
    monkeypatch.setitem(sys.modules, "tutorial", tutorial := ModuleType("tutorial"))
    code = "\n".join(blocks("writing-plugins.md"))
    exec(compile(code, "the tutorial", "exec"), vars(tutorial))
    names = re.findall(r"def (test_\w+)", code)
    assert len(set(names)) == len(names) >= code.count("(Plugin):") > 0
    for name in names:
        if inspect.iscoroutine(result := getattr(tutorial, name)()):
            asyncio.run(result)


def test_the_entry_point_is_the_examples():
    (entry_point,) = blocks("writing-plugins.md", "toml")
    assert entry_point in (EXAMPLES / "plugin-package/pyproject.toml").read_text()


def test_every_argument_of_scheduler_is_described():
    page = (ROOT / "docs/reference/api.md").read_text()
    assert [name for name in inspect.signature(Scheduler).parameters if f"| `{name}` |" not in page] == []
