"""A pod may have thousands of rules. `explain` names the first few that it breaks."""

from collections.abc import Iterable

from kubesched import Objection
from kubesched_plugins._shared.pacing import Pacer

MAX_OBJECTIONS = 64


async def first_few(objections: Iterable[Objection | None], rules: str) -> list[Objection]:
    """The first `MAX_OBJECTIONS`. Yield None for a rule that holds, to let the event loop run."""
    found, pace = list[Objection](), Pacer(grace=0)
    for each in objections:
        await pace()
        if each is None or (each.mask is not None and not each.mask.any()):
            continue
        if len(found) == MAX_OBJECTIONS:
            return [
                *found,
                Objection(
                    f"further {rules}, of which only {MAX_OBJECTIONS} are listed",
                    mask=each.mask,
                    code=each.code,
                ),
            ]
        found.append(each)
    return found
