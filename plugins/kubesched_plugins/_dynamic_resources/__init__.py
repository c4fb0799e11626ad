"""Names that the default profile lists. They take part in no extension point yet."""

from kubesched import Plugin


class DynamicResources(Plugin):
    pass
