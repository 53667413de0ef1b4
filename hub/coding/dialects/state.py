"""What is saved of a session between payloads.

It is stored, so fields may be added with defaults but never renamed. It holds no streamed text,
because half a secret cannot be recognised and masked.
"""

import hashlib
import json
from typing import Any, Literal

import msgspec

from hub.wire.events import Usage

Ending = Literal["completed", "failed", "cancelled"]

_MAX_OPEN = 200
_MAX_MODEL_CALLS = 12
_MAX_SEEN = 48
_MAX_RELAY_IDS = 8


class _Saved(msgspec.Struct, omit_defaults=True):
    pass


class Answer(_Saved):
    """A command that the program has been given, and is not yet known to have obeyed."""

    command_id: str
    action: str
    text_digest: str | None = None


class Call(_Saved):
    """An open tool call."""

    id: str
    run_id: str
    name: str
    input_digest: str
    command_digest: str | None = None
    started_at_ms: int = 0
    waiting: bool = False
    wait_id: str | None = None
    # Whether a person has been asked about it, and whether it is known to have begun running.
    asked: bool = False
    ran: bool = False
    # Whether the relay has found its process, and so will report its exit.
    watched: bool = False
    # Whether a call that started after this one has finished.
    overtaken: bool = False
    # Whether a sub-agent has been tied to it, and until then the prompt that one will get.
    delegated: bool = False
    subagent_prompt: str | None = None
    # Whether the agent has gone on without its result; and the program's name for it then.
    background: bool = False
    task_id: str | None = None
    timed_out: bool = False
    # Whether a hook is holding its wait open for an answer from the hub.
    held: bool = False
    answer: Answer | None = None


class ModelCall(_Saved):
    """A model call that is open, or that recently ended and may yet get its usage or text."""

    id: str
    run_id: str
    agent_id: str | None = None
    prompt_id: str | None = None
    open: bool = True
    # The program's id of the text that belongs to it, and whether more of that is to come.
    message_id: str | None = None
    streaming: bool = False
    # Whether a tool call followed it, so that it did not give the final answer.
    used_tool: bool = False
    thinking_part_id: str | None = None
    # It is no step of the agent's, and may run beside one, as compacting the session does.
    side_task: bool = False
    # The id of the log record that gave its usage.
    report_id: str | None = None


class UsageReport(_Saved):
    """What a log record says of one model call."""

    id: str
    usage: Usage
    cost_usd: float | None = None
    model: str | None = None
    duration_ms: float = 0
    agent_id: str | None = None
    prompt_id: str | None = None


class Subagent(_Saved):
    agent_id: str
    run_id: str
    parent_run_id: str | None = None
    call_id: str | None = None


class StoppedRun(_Saved):
    """A run whose turn is over but which has not ended, because more may yet happen in it."""

    run_id: str
    status: Ending
    at_ms: int
    next_turn: int
    error: str | None = None
    # Whether the agent is known to be back at its prompt, so that only background work is left.
    final: bool = False


class Session(_Saved):
    agent: str | None = None
    folder: str | None = None
    title: str | None = None
    model: str | None = None
    # The main agent's latest run, whether a turn is open in it, and which turns those are.
    run_id: str | None = None
    running: bool = False
    concurrent: bool = False
    first_turn: int = 0
    next_turn: int = 1
    prompt_id: str | None = None
    # True while the run waits at a prompt that belongs to no call.
    prompting: bool = False
    # Whether a call was denied since the model last spoke.
    just_denied: bool = False
    your_turn: bool = False
    calls: list[Call] = []
    subagents: list[Subagent] = []
    stopped: list[StoppedRun] = []
    model_calls: list[ModelCall] = []
    early_reports: list[UsageReport] = []
    # Settings without a SessionStart hook are taken to have too few to tell when the model is
    # working, or that a stopped agent went on.
    has_all_hooks: bool = False
    has_logs: bool = False
    # Whether its hook before a tool refuses blocked calls.
    obeys_blocks: bool = False
    # Digests of recent things that must count once.
    seen: list[str] = []
    relay_ids: list[str] = []

    def has_seen(self, *name: str) -> bool:
        return digest(name) in self.seen

    def first_sight(self, *name: str) -> bool:
        """Remember it, and say whether it is new."""
        is_new = not self.has_seen(*name)
        if is_new:
            self.seen.append(digest(name))
        return is_new

    def trim(self) -> None:
        del self.calls[:-_MAX_OPEN], self.subagents[:-_MAX_OPEN], self.stopped[:-_MAX_OPEN]
        del self.early_reports[:-_MAX_OPEN], self.seen[:-_MAX_SEEN]
        del self.relay_ids[:-_MAX_RELAY_IDS]
        recent = self.model_calls[-_MAX_MODEL_CALLS:]
        older = self.model_calls[-_MAX_OPEN:-_MAX_MODEL_CALLS]
        self.model_calls = [call for call in older if call.open] + recent


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
