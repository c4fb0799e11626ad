from hypothesis import HealthCheck, settings

# Seeded, so that a run can be repeated. `--hypothesis-profile=thorough` searches further.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")
