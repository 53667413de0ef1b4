"""What an AG-UI run has open: its messages are model calls, and its tool calls run.

These structs are saved state, so their fields keep their names in JSON.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from hub.parsing.decode import Json, Unreadable, objects_in, optional_text, parse, repair
from hub.wire import events as ev
from hub.wire.base import InvalidInputError
from hub.wire.events import Meta

Events = Iterator[ev.Event]

_MAX_OPEN = 1000
# One event updates this many open messages or calls at most, so that it stays cheap.
_MAX_UPDATES = 8
# Above the default limit of a value, so that the hub's own mark shows the cut.
_MAX_ARGUMENT_CHARS = 300_000
# A resumed run need not repeat the person's answer. These are pydantic-ai's results for a refusal.
_REFUSALS = ("The tool call was denied.", "Cancelled by user.")


class _Message(msgspec.Struct):
    id: str
    # Its model call. None until it has content: runtimes send empty messages to hang tool calls on.
    stage: str | None = None
    is_model: bool = True
    started_at_ms: float | None = None


class _Draft(msgspec.Struct):
    """A tool call whose arguments are still coming."""

    id: str
    name: str
    arguments: str = ""


class OpenCalls(msgspec.Struct):
    """The calls of one run or sub-agent. Methods take the `meta` that their events should have."""

    messages: list[_Message] = []
    # The model call that reasoning opened. The next message continues it.
    thinking: str | None = None
    drafts: list[_Draft] = []
    executing: list[str] = []
    # Calls from before an interrupt. A resumed run may announce them again.
    resumed: list[str] = []
    # The `*_CHUNK` events have no end: any other event closes what they opened.
    text_chunk: str | None = None
    tool_chunk: str | None = None
    # The id of the interrupt that asks about each call, and the calls that were then refused.
    asked: dict[str, str] = {}
    denied: list[str] = []

    def start_message(self, message_id: str, role: Any, at_ms: float | None) -> _Message:
        if (message := self._message(message_id)) is None:
            message = _Message(message_id, None, role in (None, "assistant"), at_ms)
            self.messages = [*self.messages[-_MAX_OPEN:], message]
        return message

    def add_text(self, meta: Meta, message_id: str, text: str) -> Events:
        message = self.start_message(message_id, None, None)
        if not text or not message.is_model:
            return
        if message.stage is None:
            message.stage, self.thinking = self.thinking, None
        if message.stage is None:
            yield from self._stop_timing_resumed(meta)
            message.stage = message_id
            at_ms = meta.wall_clock_ms if message.started_at_ms is None else message.started_at_ms
            yield ev.LlmStart(replace(meta, runtime_stage_id=message_id, wall_clock_ms=at_ms))
        yield ev.Token(replace(meta, runtime_stage_id=message.stage), ev.TokenPayload(text))

    def end_message(self, meta: Meta, message_id: str | None) -> Events:
        if message := self._message(message_id):
            self.messages.remove(message)
            yield from _end_model_call(meta, message.stage)

    def add_reasoning(self, meta: Meta, message_id: str, text: str) -> Events:
        if not text:
            return
        if self.thinking is None:
            yield from self._stop_timing_resumed(meta)
            self.thinking = f"reasoning:{message_id}"
            yield ev.LlmStart(replace(meta, runtime_stage_id=self.thinking))
        yield ev.Token(replace(meta, runtime_stage_id=self.thinking), ev.TokenPayload(text, True))

    def end_reasoning(self, meta: Meta) -> Events:
        yield from _end_model_call(meta, self.thinking)
        self.thinking = None

    def note_progress(self, meta: Meta) -> Events:
        stages = [self.thinking, *(message.stage for message in self.messages[-_MAX_UPDATES:])]
        for stage in filter(None, stages):
            yield ev.LlmProgress(replace(meta, runtime_stage_id=stage))

    def draft_call(self, call_id: str, name: str) -> None:
        others = [draft for draft in self.drafts[-_MAX_OPEN:] if draft.id != call_id]
        self.drafts = [*others, _Draft(call_id, name)]

    def add_arguments(self, call_id: str, text: str) -> None:
        if (draft := self._draft(call_id)) is None:
            raise InvalidInputError("no TOOL_CALL_START came for this toolCallId")
        # Half a character is kept as its JSON escape, which parsing joins to the other half.
        text = text.encode(errors="backslashreplace").decode()
        draft.arguments += text[: _MAX_ARGUMENT_CHARS - len(draft.arguments)]

    def execute(self, meta: Meta, call_id: str | None) -> Events:
        if (draft := self._draft(call_id)) is None:
            return
        self.drafts.remove(draft)
        yield from self.end_reasoning(meta)
        # Some runtimes end a message only after its tools, while the model is rightly silent.
        for message in self.messages:
            yield from _end_model_call(meta, message.stage)
            message.stage = message.started_at_ms = None
        if draft.id not in self.resumed:
            yield from self._stop_timing_resumed(meta)
            self.executing = [*self.executing[-_MAX_OPEN:], draft.id]
            args = _parsed(draft.arguments)
            yield ev.ToolStart(meta, ev.ToolStartPayload(draft.id, draft.name, args))

    def finish_call(self, meta: Meta, call_id: str, result: Any) -> Events:
        yield from self.execute(meta, call_id)
        self.executing = [other for other in self.executing if other != call_id]
        denied = call_id in self.denied or (call_id in self.resumed and result in _REFUSALS)
        self.resumed = [other for other in self.resumed if other != call_id]
        self.denied = [other for other in self.denied if other != call_id]
        yield ev.ToolEnd(meta, ev.ToolEndPayload(call_id, repair(result), denied=denied))

    def finish_resumed(self, meta: Meta, messages: list[Json]) -> Events:
        """End the resumed calls whose result is in a snapshot of the conversation, and in no event.

        Such a call never ran: the person refused it, or answered in its place.
        """
        if not self.resumed:
            return
        results: dict[str | None, Json] = {}
        for message in messages:
            # Ids repeat, so a result from before its call is another call's.
            for call in objects_in(message.get("toolCalls")):
                results.pop(optional_text(call.get("id")), None)
            if message.get("role") == "tool":
                results[optional_text(message.get("toolCallId"))] = message
        for call_id in [each for each in self.resumed if each in results]:
            if results[call_id].get("error"):
                self.denied.append(call_id)
            yield ev.ToolUpdate(meta, ev.ToolUpdatePayload(call_id, untimed=True))
            yield from self.finish_call(meta, call_id, results[call_id].get("content"))

    def interrupt(self, meta: Meta, interrupt_ids: dict[str | None, str | None]) -> Events:
        """A call that is asked about has all its arguments, even if no event said so."""
        for draft in [draft for draft in self.drafts if draft.id in interrupt_ids]:
            yield from self.execute(meta, draft.id)
        self.asked = {call: asker for call in self.executing if (asker := interrupt_ids.get(call))}

    def resume(self, refused_interrupts: set[str | None]) -> None:
        self.resumed = list(self.executing)
        self.denied = [call for call, asker in self.asked.items() if asker in refused_interrupts]
        self.asked = {}

    def add_text_chunk(self, meta: Meta, message_id: str | None, role: Any, text: str) -> Events:
        message_id = message_id or self.text_chunk
        if message_id is None:
            raise InvalidInputError("messageId is required in a message's first chunk")
        if message_id != self.text_chunk:
            yield from self.end_chunks(meta)
        self.text_chunk = self.start_message(message_id, role, None).id
        yield from self.add_text(meta, message_id, text)

    def add_tool_chunk(
        self, meta: Meta, call_id: str | None, name: str | None, text: str
    ) -> Events:
        if self.tool_chunk is None or call_id not in (None, self.tool_chunk):
            if call_id is None or name is None:
                raise InvalidInputError("a call's first chunk needs toolCallId and toolCallName")
            yield from self.end_chunks(meta)
            self.tool_chunk = call_id
            self.draft_call(call_id, name)
        if draft := self._draft(self.tool_chunk):
            self.add_arguments(draft.id, text)
            # No event follows a call that hangs, so it must start when its arguments are whole.
            if text.rstrip().endswith("}") and isinstance(_parsed(draft.arguments), dict):
                yield from self.execute(meta, draft.id)

    def end_chunks(self, meta: Meta) -> Events:
        yield from self.end_message(meta, self.text_chunk)
        yield from self.execute(meta, self.tool_chunk)
        self.text_chunk = self.tool_chunk = None

    def end_model_calls(self, meta: Meta) -> Events:
        yield from self.end_chunks(meta)
        yield from self.end_reasoning(meta)
        while self.messages:
            yield from _end_model_call(meta, self.messages.pop(0).stage)

    def _stop_timing_resumed(self, meta: Meta) -> Events:
        """The model has gone on without these calls. LangGraph sends no event for a refused one."""
        for call_id in self.resumed[-_MAX_UPDATES:]:
            yield ev.ToolUpdate(meta, ev.ToolUpdatePayload(call_id, untimed=True))

    def _message(self, message_id: str | None) -> _Message | None:
        return next((m for m in reversed(self.messages) if m.id == message_id), None)

    def _draft(self, call_id: str | None) -> _Draft | None:
        return next((draft for draft in reversed(self.drafts) if draft.id == call_id), None)


class OpenRun(msgspec.Struct):
    """A run that has not finished, or one of its sub-agents."""

    meta: Meta
    subagent_id: str | None = msgspec.field(default=None, name="id")
    calls: OpenCalls = msgspec.field(default_factory=OpenCalls, name="agent")
    subagents: "list[OpenRun]" = []
    # What LangGraph's `on_interrupt` event asked. The run's end then means that it waits.
    question: str | None = None

    def with_subagents(self) -> "list[OpenRun]":
        return [self, *self.subagents]

    def subagent_or_self(self, subagent_id: str | None) -> "OpenRun":
        return next((run for run in self.subagents if run.subagent_id == subagent_id), self)


class Stream(msgspec.Struct):
    """The runs that a stream has open. Events belong to the last."""

    runs: list[OpenRun] = []


def _end_model_call(meta: Meta, stage: str | None) -> list[ev.Event]:
    return [] if stage is None else [ev.LlmEnd(replace(meta, runtime_stage_id=stage))]


def _parsed(arguments: str) -> Any:
    value = parse(arguments)
    return (arguments or None) if isinstance(value, Unreadable) else repair(value)
