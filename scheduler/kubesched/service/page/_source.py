"""The scheduler that a page is about."""

from dataclasses import dataclass
from typing import Literal

from kubesched.dry_run._report import DryRunReport
from kubesched.engine._engine import Engine
from kubesched.objects import Object


@dataclass(frozen=True)
class Source:
    engine: Engine
    dry_run: DryRunReport | None = None
    context: str = ""
    """Under `kubesched ui`, the name of the cluster that it reads."""

    @property
    def role(self) -> Literal["read-only", "dry run", "standing by", "scheduling"]:
        if self.context:
            return "read-only"
        if self.dry_run:
            return "dry run"
        elector = self.engine.elector
        return "standing by" if elector and not elector.leading else "scheduling"

    @property
    def schedules(self) -> bool:
        return self.role == "scheduling"

    def unread_kinds(self) -> list[type[Object]]:
        """Those that count as empty because they may not be read."""
        return [kind for kind, each in self.engine.reflectors.items() if each.forbidden]
