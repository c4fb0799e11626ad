"""Which resources count, and for what."""

from pydantic import Field, field_validator

from kubesched import Settings

BASIC = ("cpu", "memory", "ephemeral-storage")
MANY_RESOURCES = 8
"""A pod that requests more is filtered by `shortage.combined`, which yields to the event loop."""
MAX_SIGNED_RESOURCES = 64
"""Signatures are cached beyond the pod's life, so each must be small."""


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_scalar(resource: str) -> bool:
    """Whether it is one of the optional resources, which only some pods and nodes have."""
    return "/" in resource or resource.startswith(("hugepages-", "attachable-volumes-"))


def is_scored(resource: str, wanted: int) -> bool:
    """An optional resource that the pod does not want must neither attract nor repel it."""
    return resource in BASIC or (wanted > 0 and is_scalar(resource))


class WeightedResource(Settings):
    name: str
    weight: int = Field(1, ge=0, le=100)

    @field_validator("weight")
    @classmethod
    def _zero_is_unset(cls, weight: int) -> int:
        return weight or 1


DEFAULT_RESOURCES = [WeightedResource(name="cpu", weight=1), WeightedResource(name="memory", weight=1)]
