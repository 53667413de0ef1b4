"""Collects the events that one payload causes."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from hub.coding.dialects.state import Session
from hub.wire.events import Event, Meta


@dataclass
class Output:
    program: str
    session_id: str
    session: Session
    at_ms: int
    events: list[Event] = field(default_factory=list)

    def emit(self, kind: Any, run_id: str, payload: Any, **meta: Any) -> None:
        meta.setdefault("wall_clock_ms", self.at_ms)
        # Only the start of a prompt's run may reset the run before it.
        meta.setdefault("concurrent", True)
        scope = Meta(run_id, self.session.agent, self.session_id, **meta)
        self.events.append(kind(scope, payload))

    def labels(self) -> dict[str, str]:
        session = self.session
        labels = {"runtime": self.program, "project": session.agent, "folder": session.folder}
        return {name: text for name, text in labels.items() if text}


def new_id() -> str:
    return secrets.token_hex(8)
