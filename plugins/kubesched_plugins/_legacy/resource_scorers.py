"""NodeResourcesFit's scoring strategies under their old names, for a profile that uses more than one."""

from typing import Any

from pydantic import Field

from kubesched import CycleState, IntArray, Nodes, Plugin, Pod, Settings
from kubesched_plugins._node_resources import NodeResourcesFit
from kubesched_plugins._node_resources.names import WeightedResource
from kubesched_plugins._shape import Shape


class _Resource(Settings):
    name: str
    weight: int = Field(ge=1, le=100)


class _UnboundedResource(Settings):
    name: str
    weight: int = Field(ge=1, lt=1 << 31)


class _Scorer(Plugin):
    def setup(self) -> None:
        self._fit = NodeResourcesFit()
        args = NodeResourcesFit.Args.model_validate({"scoringStrategy": self._strategy()})
        # These were validated by the old rules, which allow some weights that today's do not.
        resources = [WeightedResource.model_construct(**dict(each)) for each in self.args.resources]
        strategy = args.scoring_strategy.model_copy(update={"resources": resources})
        self._fit.args, self._fit.handle = args.model_copy(update={"scoring_strategy": strategy}), self.handle
        self._fit.setup()

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        return self._fit.score_nodes(state, pod, nodes)

    def _strategy(self) -> dict[str, Any]:
        return {"type": self.name.removeprefix("NodeResources")}


class NodeResourcesLeastAllocated(_Scorer):
    class Args(Settings):
        resources: list[_Resource] = []


class NodeResourcesMostAllocated(_Scorer):
    Args = NodeResourcesLeastAllocated.Args


class RequestedToCapacityRatio(_Scorer):
    class Args(Settings):
        shape: Shape
        resources: list[_UnboundedResource] = []

    def _strategy(self) -> dict[str, Any]:
        return {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": self.args.shape}}
