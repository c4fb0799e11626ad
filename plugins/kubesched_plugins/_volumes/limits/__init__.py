"""NodeVolumeLimits: counting the volumes attached to each node."""
