import logging

import pytest
from hypothesis import HealthCheck, settings

# Seeded, so that a run can be repeated. `--hypothesis-profile=thorough` searches further.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _log_levels():
    """The command line sets them for its process, which in a test is everyone's."""
    yield
    for package in ("kubesched", "kubesched_plugins"):
        logging.getLogger(package).setLevel(logging.NOTSET)
