"""Names that the default profile lists. They take part in no extension point yet."""

from kubesched import Plugin


class NodeVolumeLimits(Plugin):
    pass


class VolumeBinding(Plugin):
    pass


class VolumeRestrictions(Plugin):
    pass


class VolumeZone(Plugin):
    pass
