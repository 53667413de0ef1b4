"""One agent's part of an AG-UI stream: its messages are model calls, and its tool calls run."""

import json
from typing import Any

import msgspec

from hub.wire.base import InvalidInputError

Json = dict[str, Any]
# A native event's type, payload and extra meta.
Step = tuple[str, Json, Json]

_MOST_OPEN = 1000
# Above the default limit of a value, so that the hub's own mark shows the cut.
_MOST_ARGUMENT_CHARS = 300_000


class _Message(msgspec.Struct):
    id: str
    # None until it has content: runtimes send empty messages to hang tool calls on.
    stage: str | None = None
    is_model: bool = True
    started_at_ms: float | None = None


class _Draft(msgspec.Struct):
    """A tool call whose arguments are still coming."""

    id: str
    name: str
    arguments: str = ""


class Agent(msgspec.Struct):
    """What a run, or one of its sub-agents, has open."""

    messages: list[_Message] = msgspec.field(default_factory=list)
    # The model call that reasoning opened. The next message continues it.
    thinking: str | None = None
    drafts: list[_Draft] = msgspec.field(default_factory=list)
    executing: list[str] = msgspec.field(default_factory=list)
    # Calls from before an interrupt. A resumed run may announce them again.
    resumed: list[str] = msgspec.field(default_factory=list)
    # The `*_CHUNK` events have no end: any other event closes what they opened.
    text_chunk: str | None = None
    tool_chunk: str | None = None

    def start_message(self, message_id: str, role: Any, at_ms: float | None) -> _Message:
        if (message := self._message(message_id)) is None:
            message = _Message(message_id, None, role in (None, "assistant"), at_ms)
            self.messages = [*self.messages[-_MOST_OPEN:], message]
        return message

    def add_text(self, message_id: str, text: str) -> list[Step]:
        message = self.start_message(message_id, None, None)
        if not text or not message.is_model:
            return []
        steps: list[Step] = []
        if message.stage is None:
            message.stage, self.thinking = self.thinking, None
        if message.stage is None:
            message.stage = message_id
            started = (
                {} if message.started_at_ms is None else {"wallClockMs": message.started_at_ms}
            )
            steps.append(("llm_start", {}, {"runtimeStageId": message_id, **started}))
        return [*steps, ("token", {"content": text}, {"runtimeStageId": message.stage})]

    def end_message(self, message_id: str | None) -> list[Step]:
        if (message := self._message(message_id)) is None:
            return []
        self.messages.remove(message)
        return _end_model_call(message.stage)

    def add_reasoning(self, message_id: str, text: str) -> list[Step]:
        if not text:
            return []
        steps: list[Step] = []
        if self.thinking is None:
            self.thinking = f"reasoning:{message_id}"
            steps.append(("llm_start", {}, {"runtimeStageId": self.thinking}))
        token = {"content": text, "thinking": True}
        return [*steps, ("token", token, {"runtimeStageId": self.thinking})]

    def end_reasoning(self) -> list[Step]:
        stage, self.thinking = self.thinking, None
        return _end_model_call(stage)

    def draft_call(self, call_id: str, name: str) -> None:
        others = [draft for draft in self.drafts[-_MOST_OPEN:] if draft.id != call_id]
        self.drafts = [*others, _Draft(call_id, name)]

    def add_arguments(self, call_id: str, text: str) -> None:
        if (draft := self._draft(call_id)) is None:
            raise InvalidInputError("no TOOL_CALL_START came for this toolCallId")
        # Half a character is kept as its JSON escape, which parsing joins to the other half.
        text = text.encode(errors="backslashreplace").decode()
        draft.arguments += text[: _MOST_ARGUMENT_CHARS - len(draft.arguments)]

    def execute(self, call_id: str | None) -> list[Step]:
        if (draft := self._draft(call_id)) is None:
            return []
        self.drafts.remove(draft)
        steps = self.end_reasoning()
        if draft.id in self.resumed:
            return steps
        self.executing = [*self.executing[-_MOST_OPEN:], draft.id]
        call = {"toolCallId": draft.id, "toolName": draft.name, "args": _parsed(draft.arguments)}
        return [*steps, ("tool_start", call, {})]

    def finish_call(self, call_id: str, result: Any) -> list[Step]:
        steps = self.execute(call_id)
        self.executing = [other for other in self.executing if other != call_id]
        self.resumed = [other for other in self.resumed if other != call_id]
        return [*steps, ("tool_end", {"toolCallId": call_id, "result": result}, {})]

    def add_text_chunk(self, message_id: str | None, role: Any, text: str) -> list[Step]:
        if (message_id := message_id or self.text_chunk) is None:
            raise InvalidInputError("messageId is required in a message's first chunk")
        steps = [] if message_id == self.text_chunk else self.end_chunks()
        self.text_chunk = self.start_message(message_id, role, None).id
        return steps + self.add_text(message_id, text)

    def add_tool_chunk(self, call_id: str | None, name: str | None, text: str) -> list[Step]:
        steps: list[Step] = []
        if self.tool_chunk is None or call_id not in (None, self.tool_chunk):
            if call_id is None or name is None:
                raise InvalidInputError("a call's first chunk needs toolCallId and toolCallName")
            steps = self.end_chunks()
            self.tool_chunk = call_id
            self.draft_call(call_id, name)
        if draft := self._draft(self.tool_chunk):
            self.add_arguments(draft.id, text)
            # No event follows a call that hangs, so it must start when its arguments are whole.
            if text.rstrip().endswith("}") and isinstance(_parsed(draft.arguments), dict):
                steps += self.execute(draft.id)
        return steps

    def end_chunks(self) -> list[Step]:
        steps = self.end_message(self.text_chunk) + self.execute(self.tool_chunk)
        self.text_chunk = self.tool_chunk = None
        return steps

    def end_model_calls(self) -> list[Step]:
        steps = self.end_chunks() + self.end_reasoning()
        steps += [step for message in self.messages for step in _end_model_call(message.stage)]
        self.messages = []
        return steps

    def _message(self, message_id: str | None) -> _Message | None:
        return next((m for m in reversed(self.messages) if m.id == message_id), None)

    def _draft(self, call_id: str | None) -> _Draft | None:
        return next((draft for draft in reversed(self.drafts) if draft.id == call_id), None)


def _end_model_call(stage: str | None) -> list[Step]:
    return [] if stage is None else [("llm_end", {}, {"runtimeStageId": stage})]


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments or None
