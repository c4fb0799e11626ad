import math

import pytest

from kubesched.runtime import _hook


@pytest.fixture(autouse=True)
def no_warning_of_slow_plugins(monkeypatch):
    """These tests count the lines in the log, and a busy machine would add one."""
    monkeypatch.setattr(_hook, "BLOCKING_SECONDS", math.inf)
