"""Translates AG-UI's events to native ones.

Only a run's first and last events name it, so the translator tracks which runs a stream has open.
A stream gives the same native events however it is split into requests or frames.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from hub.ingest.dialects.ag_ui.run import Events, OpenCalls, OpenRun
from hub.parsing.decode import (
    Json,
    as_object,
    objects_in,
    optional_amount,
    optional_text,
    parse,
    whole_characters,
)
from hub.parsing.units import clip
from hub.wire import events as ev
from hub.wire.base import InvalidInputError
from hub.wire.events import Meta

_MAX_NESTED_RUNS = 32
_MAX_SUBAGENTS = 256
_MAX_ID_CHARS = 1024
_MAX_QUESTION_CHARS = 10_000
_LABELS = {"runtime": "ag-ui"}
_NO_RUN = "no run is open on this stream: send RUN_STARTED first"
# The rest of the protocol is about the user interface.
_TRANSLATED = ("TEXT_MESSAGE_", "TOOL_CALL_", "REASONING_MESSAGE_", "SUBAGENT_", "RUN_")
_HIDDEN_REASONING = ("REASONING_", "THINKING_")
_USAGE = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cachedInputTokens",
    "cache_write": "cacheWriteInputTokens",
    "thinking": "reasoningTokens",
}


def starts_run(value: Any) -> bool:
    return as_object(value).get("type") == "RUN_STARTED"


def started_threads(values: Iterable[Any]) -> set[str]:
    """The threads whose paused runs the translator needs to know of."""
    return {thread for value in values if starts_run(value) and (thread := _id(value, "threadId"))}


@dataclass
class Translator:
    """Updates `runs` and `paused` in place."""

    runs: list[OpenRun]
    # By thread: a run that waits for a person, or None for one that no longer does.
    paused: dict[str, OpenRun | None]
    agent: str | None = None
    # For a run that fails before it has said what its id is.
    spare_run_id: str = "unnamed"
    _at_ms: float | None = None

    def translate(self, event: Any) -> Events:
        kind = as_object(event).get("type")
        if not isinstance(kind, str) or not kind.isupper():
            raise InvalidInputError('an AG-UI event is an object with a type such as "RUN_STARTED"')
        self._at_ms = optional_amount(event.get("timestamp"))
        if kind == "RUN_STARTED":
            yield from self._start(event)
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            yield from self._end(event, failed=kind == "RUN_ERROR")
        elif not kind.startswith(_TRANSLATED):
            if self.runs:
                yield from self._read_hints(kind, event, self.runs[-1])
        elif not self.runs:
            raise InvalidInputError(_NO_RUN)
        elif kind.startswith("SUBAGENT_"):
            yield from self._subagent_event(kind, event, self.runs[-1])
        else:
            run = self.runs[-1].subagent_or_self(_id(event, "subagentRunId"))
            meta = self._meta(run)
            if not kind.endswith("_CHUNK") or kind.startswith("REASONING_"):
                yield from run.calls.end_chunks(meta)
            if _is_wordless(kind, event):
                yield from run.calls.note_progress(meta)
            yield from _call_event(kind, event, run.calls, meta)

    def _meta(self, run: OpenRun, **more: Any) -> Meta:
        return replace(run.meta, wall_clock_ms=self._at_ms, **more)

    def _read_hints(self, kind: str, event: Json, run: OpenRun) -> Events:
        """Events that are meant for the user interface, but tell what no other event does."""
        if kind.startswith(_HIDDEN_REASONING):
            run = run.subagent_or_self(_id(event, "subagentRunId"))
            yield from run.calls.note_progress(self._meta(run))
        elif kind == "MESSAGES_SNAPSHOT":
            yield from run.calls.finish_resumed(self._meta(run), objects_in(event.get("messages")))
        elif kind == "CUSTOM" and event.get("name") == "on_interrupt":
            run.question = run.question or _question(event.get("value"))

    def _start(self, event: Json) -> Events:
        run_id, thread = _required(event, "runId"), _id(event, "threadId")
        parent_id = _id(event, "parentRunId")
        run = self.paused.get(thread or "")
        if thread and run and parent_id in (None, run.meta.run_id, run.meta.parent_run_id):
            self.paused[thread] = None
            yield from self._resume(run, run_id, _refused_interrupts(event))
        else:
            run = OpenRun(Meta(run_id, self.agent, thread, parent_run_id=parent_id))
            yield ev.RunStart(self._meta(run, labels=_LABELS))
            yield ev.TurnStart(self._meta(run), ev.TurnStartPayload(user_prompt=_prompt(event)))
        self.runs[:] = [*self.runs[-_MAX_NESTED_RUNS:], run]

    def _resume(self, run: OpenRun, run_id: str, refused: set[str | None]) -> Events:
        waiting_id, run.meta.run_id, run.question = run.meta.run_id, run_id, None
        if run_id != waiting_id:
            yield ev.RunStart(self._meta(run, resumes_run_id=waiting_id))
        for each in run.with_subagents():
            each.calls.resume(refused)
            if each is not run or run_id == waiting_id:
                yield ev.WaitEnd(self._meta(each))

    def _end(self, event: Json, *, failed: bool) -> Events:
        run_id = _id(event, "runId")
        named = [run for run in self.runs if run_id in (None, run.meta.run_id)]
        if named:
            run = named[-1]
            self.runs.remove(run)
            # A top-level run's end also drops earlier runs of its thread that were cut off.
            if not run.meta.parent_run_id:
                self.runs[:] = [r for r in self.runs if r.meta.session_id != run.meta.session_id]
        elif run_id:
            run = OpenRun(Meta(run_id, self.agent, _id(event, "threadId")))
        elif failed:
            run = OpenRun(Meta(self.spare_run_id, self.agent, _id(event, "threadId")))
            run.meta.concurrent, run.meta.labels = True, _LABELS
        else:
            raise InvalidInputError(_NO_RUN)
        if not failed:
            for each in run.with_subagents():
                yield from each.calls.end_model_calls(self._meta(each))
        yield from _usage(self._meta(run, runtime_stage_id="usage"), event)
        outcome = as_object(event.get("outcome"))
        if failed:
            yield _failure(self._meta(run), event)
        elif outcome.get("type") == "cancelled":
            yield ev.RunEnd(self._meta(run), ev.RunEndPayload("cancelled"))
        elif run.question or "interrupt" in (outcome.get("type"), event.get("outcome")):
            yield from self._pause(run, objects_in(outcome.get("interrupts")))
        else:
            for subagent in run.subagents:
                yield from _completion(self._meta(subagent), {})
            yield from _completion(self._meta(run), event)

    def _pause(self, run: OpenRun, interrupts: list[Json]) -> Events:
        """Nothing runs between an interrupt and its answer, so every open call waits."""
        asked = {
            _id(i, "toolCallId"): i.get("message") or run.question or i.get("reason")
            for i in interrupts
        }
        interrupt_ids = {_id(i, "toolCallId"): _id(i, "id") for i in interrupts}
        first_reason = next(iter(asked.values()), run.question)
        for each in run.with_subagents():
            meta = self._meta(each)
            yield from each.calls.interrupt(meta, interrupt_ids)
            call_ids: list[str | None] = [*each.calls.executing] or [None]
            for call_id in call_ids:
                reason = optional_text(asked.get(call_id, first_reason))
                yield ev.WaitStart(meta, ev.WaitPayload(call_id, reason))
        if thread := run.meta.session_id:
            self.paused[thread] = run

    def _subagent_event(self, kind: str, event: Json, run: OpenRun) -> Events:
        subagent_id = _required(event, "subagentRunId")
        subagent = run.subagent_or_self(subagent_id)
        if subagent is run:
            if kind == "SUBAGENT_STARTED":
                yield from self._start_subagent(subagent_id, event, run)
        elif kind == "SUBAGENT_ERROR":
            run.subagents.remove(subagent)
            yield _failure(self._meta(subagent), event)
        elif kind == "SUBAGENT_FINISHED":
            yield from subagent.calls.end_model_calls(self._meta(subagent))
            # A suspended sub-agent waits with its run, whose interrupt comes next.
            if as_object(event.get("outcome")).get("type") != "suspended":
                run.subagents.remove(subagent)
                yield from _completion(self._meta(subagent), event)

    def _start_subagent(self, subagent_id: str, event: Json, run: OpenRun) -> Events:
        parent, name = run.subagent_or_self(_id(event, "parentSubagentRunId")), _id(event, "name")
        # A sub-agent's id need only be unique within its run.
        run_id = f"{run.meta.run_id}/{subagent_id}"[-_MAX_ID_CHARS:]
        meta = Meta(run_id, name or self.agent, run.meta.session_id, parent.meta.run_id)
        meta.parent_tool_call_id = _id(event, "parentToolCallId")
        subagent = OpenRun(meta, subagent_id)
        run.subagents = [*run.subagents[-_MAX_SUBAGENTS:], subagent]
        yield from parent.calls.end_chunks(self._meta(parent))
        yield ev.RunStart(self._meta(subagent, labels=_LABELS), ev.RunStartPayload(name))
        yield ev.TurnStart(self._meta(subagent))


def _is_wordless(kind: str, event: Json) -> bool:
    """Whether the model is at work on something that gives no token."""
    is_arguments = kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK")
    return is_arguments or (kind.startswith("REASONING_") and not event.get("delta"))


def _call_event(kind: str, event: Json, calls: OpenCalls, meta: Meta) -> Iterable[ev.Event]:
    role = event.get("role")
    match kind:
        case "TEXT_MESSAGE_START":
            calls.start_message(_required(event, "messageId"), role, meta.wall_clock_ms)
        case "TEXT_MESSAGE_CONTENT":
            return calls.add_text(meta, _required(event, "messageId"), _delta(event))
        case "TEXT_MESSAGE_END":
            return calls.end_message(meta, _required(event, "messageId"))
        case "TEXT_MESSAGE_CHUNK":
            return calls.add_text_chunk(meta, _id(event, "messageId"), role, _delta(event))
        case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK":
            return calls.add_reasoning(meta, (_id(event, "messageId") or "")[-100:], _delta(event))
        case "TOOL_CALL_START":
            calls.draft_call(_required(event, "toolCallId"), _required(event, "toolCallName"))
        case "TOOL_CALL_ARGS":
            calls.add_arguments(_required(event, "toolCallId"), _delta(event))
        case "TOOL_CALL_END":
            return calls.execute(meta, _required(event, "toolCallId"))
        case "TOOL_CALL_CHUNK":
            call = _id(event, "toolCallId"), _id(event, "toolCallName")
            return calls.add_tool_chunk(meta, *call, _delta(event))
        case "TOOL_CALL_RESULT":
            return calls.finish_call(meta, _required(event, "toolCallId"), event.get("content"))
    return ()


def _completion(meta: Meta, event: Json) -> Events:
    yield ev.TurnEnd(meta, ev.TurnEndPayload(final_content=optional_text(event.get("result"))))
    yield ev.RunEnd(meta)


def _failure(meta: Meta, event: Json) -> ev.Fatal:
    return ev.Fatal(meta, ev.FatalPayload(optional_text(event.get("message")) or True))


def _usage(meta: Meta, event: Json) -> Events:
    """Usage comes once, for each model of the run, so each total is a call of its own."""
    for total in objects_in(event.get("usage")):
        found = {name: optional_amount(total.get(given)) for name, given in _USAGE.items()}
        is_known = found["input"] is not None or found["output"] is not None
        usage = ev.Usage(**{name: int(n or 0) for name, n in found.items()}) if is_known else None
        yield ev.LlmStart(meta, ev.LlmStartPayload(_id(total, "model"), _id(total, "provider")))
        yield ev.LlmEnd(meta, ev.LlmEndPayload(usage=usage, stop_reason="run total"))


def _refused_interrupts(event: Json) -> set[str | None]:
    answers = objects_in(as_object(event.get("input")).get("resume"))
    return {
        _id(answer, "interruptId")
        for answer in answers
        if answer.get("status") == "cancelled"
        or as_object(answer.get("payload")).get("approved") is False
    }


def _question(value: Any) -> str:
    """An interrupt's value is any JSON, sent as text. LangChain's approvals describe each call."""
    text = optional_text(value) or "an interrupt"
    requests = objects_in(as_object(parse(text)).get("action_requests"))
    described = "\n\n".join(optional_text(each.get("description")) or "" for each in requests)
    return clip(whole_characters(described.strip() or text), _MAX_QUESTION_CHARS)


def _prompt(event: Json) -> str | None:
    messages = objects_in(as_object(event.get("input")).get("messages"))
    said = next((m.get("content") for m in reversed(messages) if m.get("role") == "user"), None)
    if isinstance(said, list):
        return "".join(optional_text(part.get("text")) or "" for part in objects_in(said))
    return optional_text(said)


def _id(event: Json, name: str) -> str | None:
    value = event.get(name)
    return (whole_characters(str(value)) or None) if type(value) in (str, int) else None


def _required(event: Json, name: str) -> str:
    if (value := _id(event, name)) is None:
        raise InvalidInputError(f"{name} is required, as text")
    return value


def _delta(event: Json) -> str:
    delta = event.get("delta")
    if delta is not None and not isinstance(delta, str):
        raise InvalidInputError("delta must be text")
    return delta or ""
