"""DynamicResources: a selector gives kube-scheduler's result, or is refused."""

import pytest

from kubesched_plugins._dynamic_resources.cel.interpreter import Interpreter
from kubesched_plugins._dynamic_resources.objects import Attribute, Device
from tests.support.device_selectors import TABLE


@pytest.fixture(scope="module")
def interpreter():
    return Interpreter()


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.expression[:80])
def test_recorded_result(interpreter, row):
    assert row.ours(interpreter) == ("refused" if row.refused else row.reference)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("type(ip('::1')) == net.IP && type(cidr('::1/128')) == net.CIDR", True),
        ("type(semver('1.0.0')) == type(quantity('1')) || type(semver('1.0.0')) == bytes", False),
        ("cel.bind(b, b'ab', size(b) == 2 && b + b > b && b == b'ab' && type(b) == bytes)", True),
        ("cel.bind(_v, 'a', cel.bind(_r, 'b', _r == _v || _v == _r))", False),
        ("[2, 1].sort() == [1, 2]", True),
        ("quantity('10') > quantity('9')", "no such overload for a value of type quantity"),
        ("[quantity('10'), quantity('9')].sort().size() == 2", "no such overload"),
        ("device.attributes.d.text == 'a'", "kubesched does not support a NUL character"),
    ],
)
def test_cases_outside_the_recorded_table(interpreter, expression, expected):
    device = Device("d", {"text": Attribute(string="a\0b")} if "text" in expression else {})
    answer = interpreter.evaluate(expression, "d", device)
    assert answer is expected if isinstance(expected, bool) else expected in answer
