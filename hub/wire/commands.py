"""Commands: what people and rules ask of a run, and what came of it."""

from typing import Literal

from hub.wire.base import Frozen, Name, Wire

Action = Literal["cancel", "cancel_call", "pause", "resume", "approve", "deny", "answer", "end"]
ANSWERS: tuple[Action, ...] = ("approve", "deny", "answer")
# The control that a run must offer for each action. `end` needs none.
CONTROL_FOR: dict[Action, str] = {
    "cancel": "cancel",
    "cancel_call": "cancel_call",
    "pause": "pause",
    "resume": "pause",
    **dict.fromkeys(ANSWERS, "answer"),
}
NOT_ANSWERABLE = "the agent takes no answer to this wait from the hub: answer it where it runs"


class NewCommand(Frozen, frozen=True, omit_defaults=True):
    action: Action
    tool_call_id: Name | None = None
    wait_id: Name | None = None
    # The answer, or the reason for a denial.
    text: str | None = None


class Command(Frozen, kw_only=True, frozen=True):
    id: str
    action: Action
    state: Literal["pending", "applied", "refused", "expired"] = "pending"
    # A token's name or role, or `rule:KIND`.
    by: str
    created_at_ms: int
    # The hub's id for the run, and the name that its producer knows it by.
    run: str
    source: str
    run_id: str
    tool_call_id: str | None = None
    wait_id: str | None = None
    # With credentials masked. Only the producer's frame has them.
    text: str | None = None
    settled_at_ms: int | None = None
    # What the producer said with its result, or why the command expired.
    reason: str | None = None


class CommandFrame(Wire, tag="command"):
    id: str
    action: Action
    run_id: str
    tool_call_id: str | None
    wait_id: str | None
    text: str | None

    @classmethod
    def of(cls, command: Command) -> "CommandFrame":
        return cls(*(getattr(command, name) for name in cls.__struct_fields__))


class PendingCommands(Wire):
    commands: list[CommandFrame]
