"""Running plugins and extenders: the registry, profiles, guarded calls and cached results."""
