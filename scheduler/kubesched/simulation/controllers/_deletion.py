"""Deleting an object by name, with what the garbage collector would then delete."""

from kubesched.config._errors import InputError, suggestion
from kubesched.objects import Node, Pod
from kubesched.simulation._kinds import SHORT_NAMES, WORKLOADS
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Owner, workload_of


def delete(box: Sandbox, wanted: str) -> list[Pod]:
    """Delete `KIND/NAME` or `KIND/NAMESPACE/NAME`. Returns its pods, which are still there."""
    word, *path = wanted.split("/")
    if len(path) not in (1, 2) or not all((word, *path)):
        raise InputError(f"{wanted!r} is neither KIND/NAME nor KIND/NAMESPACE/NAME")
    kind, name = _kind(box, word.partition(".")[0].lower()), path[-1]
    if kind == Node.kind:
        raise InputError(f"a node is not deleted by name; use --remove-nodes {name}")
    model = next((each for each in box.applier.kinds if each.kind == kind), None)
    namespace = "" if model and not model.namespaced else (box.applier.namespace, *path)[-2]
    key = kind, namespace, name
    sources = [each for each in (*box.applied, *box.applier.unread) if each.key == key]
    if any(not each.dumped for each in sources):
        raise InputError(f"{label(*key)} cannot be deleted, since {sources[0].path} defines it")
    stored = box.get(model, name, namespace) if model else None
    gone = _dependants(box, key)
    pods = [pod for pod in box.pods if not gone.isdisjoint(_keys(pod))]
    if not (stored or sources or pods):
        known = [each["metadata"]["name"] for each in box.cluster.all(model)] if model else []
        hint = suggestion(name, {*known} - {name})
        raise InputError(f"there is no {label(*key)} to delete{hint}")
    if stored and kind != Pod.kind:
        box.cluster.remove(stored)
    box.applied = [each for each in box.applied if each.key not in gone]
    box.applier.unread = [each for each in box.applier.unread if each.key not in gone]
    box.applier.reload_defaults()
    return pods


def _kind(box: Sandbox, word: str) -> str:
    owners = {each.kind for pod in box.pods for each in pod.metadata.owner_references}
    owners |= {
        owner["kind"]
        for kind in WORKLOADS
        for each in box.cluster.all(kind)
        for owner in each["metadata"].get("ownerReferences", ())
    }
    names = owners | {each.kind for each in box.applier.unread}
    spellings = {f"{name.lower()}{ending}": name for name in names for ending in ("", "s")}
    spellings |= {name: each.kind for each in box.applier.kinds for name in (each.kind.lower(), each.plural)}
    spellings |= SHORT_NAMES
    if word not in spellings:
        raise InputError(f"no object of the kind {word} is read{suggestion(word, spellings)}")
    return spellings[word]


def _dependants(box: Sandbox, key: Owner) -> set[Owner]:
    """Delete the workloads that the object owns, at any depth. Returns their keys and its own."""
    gone, namespace = {key}, key[1]
    left = [
        each
        for kind in WORKLOADS
        for each in box.cluster.all(kind)
        if each["metadata"]["namespace"] == namespace
    ]
    while owned := [
        each
        for each in left
        if any(
            (owner["kind"], namespace, owner["name"]) in gone
            for owner in each["metadata"].get("ownerReferences", ())
        )
    ]:
        for each in owned:
            gone.add((each["kind"], namespace, each["metadata"]["name"]))
            box.cluster.remove(each)
            left.remove(each)
    return gone


def _keys(pod: Pod) -> list[Owner | None]:
    owners = [(each.kind, pod.namespace, each.name) for each in pod.metadata.owner_references]
    return [(Pod.kind, pod.namespace, pod.name), workload_of(pod), *owners]
