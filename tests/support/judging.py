"""What the default profile makes of one pod, in forms that suit a table. The pod comes last."""

from tests.support.builders import enabling
from tests.support.rig import explained, watching


async def fitting(*manifests, **arguments):
    """The names of the feasible nodes, joined: tables name their nodes with one letter."""
    answer = await explained(*manifests, profile=enabling(**arguments))
    assert answer.nodes, answer.message
    return "".join(sorted(name for name, verdict in answer.nodes.items() if verdict.feasible))


async def reasons(*manifests, **arguments):
    answer = await explained(*manifests, profile=enabling(**arguments))
    return {name: ", ".join(each.reasons) for name, each in answer.nodes.items() if not each.feasible}


async def scores(plugin, *manifests, **arguments):
    """Each node's score from this plugin, before weighting, in the order of their names."""
    profile = enabling(**{plugin: arguments} if arguments else {})
    profile["plugins"]["score"] = {"enabled": [{"name": plugin, "weight": 1}]}
    answer = await explained(*manifests, profile=profile)
    return [verdict.scores.get(plugin, 0) for _, verdict in sorted(answer.nodes.items())]


async def configure(plugin, arguments):
    async with watching(profile=enabling(**{plugin: arguments})):
        pass
