import json

import pytest

from tests.unit.simulation.conftest import command as command
from tests.unit.simulation.conftest import simulate as simulate


@pytest.fixture
def plan(command):
    """The JSON of a plan for these objects. `kept` has the code of what keeps each node."""

    def run(objects, *arguments, **files):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        status, output, errors = command("plan", *arguments, "-f", "f", "-o=json", f=listed, **files)
        assert errors == ""
        answer = json.loads(output)
        assert status == (0 if answer["ok"] else 1)
        return answer | {"kept": {each["node"]: each["code"] for each in answer.get("keep", ())}}

    return run
