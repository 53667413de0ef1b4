"""Commands: what people and rules ask of a run, and what came of it."""

from typing import Any, Literal

import msgspec

from hub.wire.base import Frozen, Name, Number, Wire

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
PROCESS_GONE = "the agent's process is gone, so no answer can reach it"
CUT_CALL = (
    "part of this call was cut, because it is over the limits of --max-value or --max-depth. "
    "Nobody can see all of it, so it can only be denied"
)
# A wait's `resolution` after each answer.
RESOLUTION_OF: dict[Action, str] = {"approve": "approved", "deny": "denied", "answer": "answered"}


def already(resolution: str, by: str | None) -> str:
    """Why a second answer is refused."""
    return f"{by or 'someone'} has already {resolution} this"


class NewCommand(Frozen, frozen=True, omit_defaults=True):
    action: Action
    tool_call_id: Name | None = None
    wait_id: Name | None = None
    # The answer, or the reason for a denial.
    text: str | None = None
    # The sender's own name for it. Sent again with the same key, it is not issued twice.
    key: Name | None = None
    # For `approve` on an editable wait: the call's top-level arguments to replace.
    args: dict[str, Any] | None = None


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
    key: str | None = None
    # The arguments that it replaces, masked as `text` is.
    args: dict[str, Any] | None = None
    # It answers a durable wait, so a worker must claim it. `claimedBy` is that one's source.
    durable: bool = False
    claimed_by: str | None = None
    claimed_at_ms: int | None = None
    # That worker was lost before it settled it. With no worker, one has given it up
    # for `reason`, or else it is from a restored backup.
    stuck: bool = False
    # How often an operator has offered it again.
    offers: int = 0
    # The call that it approves has run to its end, so no other worker may run it.
    call_ended: bool = False


class CommandFrame(Wire, tag="command", omit_defaults=True):
    id: str
    action: Action
    run_id: str
    tool_call_id: str | None
    wait_id: str | None
    text: str | None
    # The `wallClockMs` of the start of the run or call that it is about, since ids are used again.
    start_wall_clock_ms: Number | None = None
    args: dict[str, Any] | None = None
    # The rest are for the answer to a durable wait.
    agent: str | None = None
    session_id: str | msgspec.UnsetType | None = msgspec.UNSET
    labels: dict[str, str] = {}  # noqa: RUF012 (msgspec copies empty defaults)
    by: str | None = None
    call_digest: str | None = None
    offers: int = 0
    call_ended: bool = False
    # The answers that a claim took together with this one.
    others: list["CommandFrame"] = []  # noqa: RUF012 (msgspec copies empty defaults)

    @classmethod
    def of(cls, command: Command, start_wall_clock_ms: float | None = None) -> "CommandFrame":
        about = command.run_id, command.tool_call_id, command.wait_id
        return cls(
            command.id, command.action, *about, command.text, start_wall_clock_ms, command.args
        )


class PendingCommands(Wire):
    commands: list[CommandFrame]
