"""Names that look like Kubernetes' generated ones, and are the same in every run."""

import hashlib
from collections import Counter

import msgspec

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.objects import Object

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_MAX_PREFIX = 58


def digest(value: object, length: int = 10) -> str:
    data = hashlib.sha256(msgspec.json.encode(value, order="sorted")).digest()
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in data[:length])


class Names:
    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._issued: Counter[tuple[str, str]] = Counter()

    @staticmethod
    def for_gang(owner: tuple[str, str, str], group: int) -> str:
        return f"{owner[2]}-{digest((owner, group), 5)}"

    def generate(self, kind: type[Object], prefix: str, namespace: str = "") -> str:
        """A name that no object of the kind has."""
        while True:
            self._issued[namespace, prefix] += 1
            name = prefix[:_MAX_PREFIX] + digest((prefix, self._issued[namespace, prefix]), 5)
            if not self._cluster.get(kind, name, namespace):
                return name
