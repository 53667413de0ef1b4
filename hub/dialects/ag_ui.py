"""AG-UI. Only a run's first and last events name it, so each stream carries state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hub.dialects.ag_ui_run import Agent, Json, Step
from hub.wire.base import InvalidInputError
from hub.wire.decode import Unreadable, as_text, repair, whole_characters
from hub.wire.frames import Refusal

SOURCE = "ag-ui"
MOST_REFUSALS = 1000

_MOST_NESTED_RUNS = 32
_MOST_SUBAGENTS = 256
_ID_CHARS = 1024
# The rest of the protocol is about the user interface, and changes nothing here.
_TRANSLATED = ("TEXT_MESSAGE_", "TOOL_CALL_", "REASONING_MESSAGE_", "SUBAGENT_", "RUN_")
_USAGE = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cacheRead": "cachedInputTokens",
    "cacheWrite": "cacheWriteInputTokens",
    "thinking": "reasoningTokens",
}


class _Subagent(msgspec.Struct):
    id: str
    meta: Json
    agent: Agent = msgspec.field(default_factory=Agent)


class Run(msgspec.Struct):
    meta: Json
    agent: Agent = msgspec.field(default_factory=Agent)
    subagents: list[_Subagent] = msgspec.field(default_factory=list)

    def actors(self) -> "list[Run | _Subagent]":
        return [self, *self.subagents]


class Stream(msgspec.Struct):
    """The runs that a stream has open. Events belong to the last."""

    runs: list[Run] = msgspec.field(default_factory=list)


@dataclass
class Translation:
    events: list[Json] = field(default_factory=list)
    # For each of `events`, the index of the AG-UI event that it came from.
    origins: list[int] = field(default_factory=list)
    refusals: dict[int, str] = field(default_factory=dict)
    # By thread: a run that now waits for a person, or None for one that no longer does.
    paused: dict[str, Run | None] = field(default_factory=dict)

    def in_order_sent(self, native: list[Refusal]) -> dict[int, str]:
        """By AG-UI event, why it was refused here or any of its native events later."""
        later = {self.origins[r.index]: r.reason for r in native if r.index is not None}
        return dict(sorted((later | self.refusals).items()))


def starts_run(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "RUN_STARTED"


def started_threads(values: Iterable[Any]) -> set[str]:
    """The threads whose paused runs `translate` needs to know of."""
    return {thread for value in values if starts_run(value) and (thread := _id(value, "threadId"))}


def translate(
    values: list[Any], stream: Stream, paused: dict[str, Run], agent: str | None = None
) -> Translation:
    """Updates `stream`. A bad event costs only itself."""
    translator = _Translator(stream, paused, agent)
    done = translator.done
    for index, value in enumerate(values):
        try:
            translator.take(value)
        except InvalidInputError as error:
            done.refusals[index] = str(error)
        done.origins += [index] * (len(done.events) - len(done.origins))
    return done


class _Translator:
    def __init__(self, stream: Stream, paused: dict[str, Run], agent: str | None) -> None:
        self._runs, self._paused, self._agent = stream.runs, dict(paused), agent
        self._at_ms: float | None = None
        self.done = Translation()

    def take(self, event: Any) -> None:
        if isinstance(event, Unreadable):
            raise InvalidInputError(event.reason)
        kind = event.get("type") if isinstance(event, dict) else None
        if not isinstance(kind, str) or not kind.isupper():
            raise InvalidInputError('an AG-UI event is an object with a type such as "RUN_STARTED"')
        self._at_ms = _number(event.get("timestamp"))
        if kind == "RUN_STARTED":
            self._start(event)
        elif kind in ("RUN_FINISHED", "RUN_ERROR"):
            self._end(event, failed=kind == "RUN_ERROR")
        elif not kind.startswith(_TRANSLATED):
            return
        elif not self._runs:
            raise InvalidInputError("no run is open on this stream: send RUN_STARTED first")
        elif kind.startswith("SUBAGENT_"):
            self._subagent_event(kind, event, self._runs[-1])
        else:
            actor = _actor(self._runs[-1], _id(event, "subagentRunId"))
            if not kind.endswith("_CHUNK") or kind.startswith("REASONING_"):
                self._emit(actor, *actor.agent.end_chunks())
            self._emit(actor, *self._steps(kind, event, actor.agent))

    def _emit(self, actor: Run | _Subagent, *steps: Step) -> None:
        for kind, payload, extra in steps:
            meta = {**actor.meta, "wallClockMs": self._at_ms, **extra}
            meta = {name: value for name, value in meta.items() if value is not None}
            self.done.events.append({"type": kind, "payload": payload, "meta": meta})

    def _steps(self, kind: str, event: Json, agent: Agent) -> list[Step]:
        match kind:
            case "TEXT_MESSAGE_START":
                agent.start_message(_required(event, "messageId"), event.get("role"), self._at_ms)
            case "TEXT_MESSAGE_CONTENT":
                return agent.add_text(_required(event, "messageId"), _delta(event))
            case "TEXT_MESSAGE_END":
                return agent.end_message(_required(event, "messageId"))
            case "TEXT_MESSAGE_CHUNK":
                return agent.add_text_chunk(
                    _id(event, "messageId"), event.get("role"), _delta(event)
                )
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK":
                return agent.add_reasoning((_id(event, "messageId") or "")[-100:], _delta(event))
            case "TOOL_CALL_START":
                agent.draft_call(_required(event, "toolCallId"), _required(event, "toolCallName"))
            case "TOOL_CALL_ARGS":
                agent.add_arguments(_required(event, "toolCallId"), _delta(event))
            case "TOOL_CALL_END":
                return agent.execute(_required(event, "toolCallId"))
            case "TOOL_CALL_CHUNK":
                call = _id(event, "toolCallId"), _id(event, "toolCallName")
                return agent.add_tool_chunk(*call, _delta(event))
            case "TOOL_CALL_RESULT":
                return agent.finish_call(_required(event, "toolCallId"), event.get("content"))
        return []

    def _start(self, event: Json) -> None:
        run_id, thread = _required(event, "runId"), _id(event, "threadId")
        meta = {"runId": run_id, "agent": self._agent, "sessionId": thread}
        parent_id = _id(event, "parentRunId")
        run = self._paused.get(thread or "")
        if thread and run and parent_id in (None, run.meta["runId"], run.meta.get("parentRunId")):
            del self._paused[thread]
            self.done.paused[thread] = None
            self._resume(run, run_id)
        else:
            run = Run({**meta, "parentRunId": parent_id})
            start: Step = ("run_start", {}, {"labels": {"runtime": SOURCE}})
            self._emit(run, start, ("turn_start", {"userPrompt": _prompt(event)}, {}))
        self._runs[:] = [*self._runs[-_MOST_NESTED_RUNS:], run]

    def _resume(self, run: Run, run_id: str) -> None:
        waiting_id, run.meta["runId"] = run.meta["runId"], run_id
        if run_id != waiting_id:
            self._emit(run, ("run_start", {}, {"resumesRunId": waiting_id}))
        for actor in run.actors():
            actor.agent.resumed = list(actor.agent.executing)
            if actor is not run or run_id == waiting_id:
                self._emit(actor, ("wait_end", {}, {}))

    def _end(self, event: Json, *, failed: bool) -> None:
        run_id = _id(event, "runId")
        named = [run for run in self._runs if run_id in (None, run.meta["runId"])]
        if named:
            self._runs.remove(run := named[-1])
            # A top-level run's end also drops earlier runs that were cut off on this stream.
            if not run.meta.get("parentRunId"):
                self._runs[:] = [other for other in self._runs if not _same_thread(other, run)]
        elif run_id:
            run = Run({"runId": run_id, "agent": self._agent, "sessionId": _id(event, "threadId")})
        else:
            raise InvalidInputError("no run is open on this stream: send RUN_STARTED first")
        if not failed:
            for actor in run.actors():
                self._emit(actor, *actor.agent.end_model_calls())
        self._emit(run, *_usage(event))
        outcome = _object(event.get("outcome"))
        if failed:
            self._emit(run, ("error.fatal", {"error": _prose(event.get("message")) or True}, {}))
        elif "interrupt" in (outcome.get("type"), event.get("outcome")):
            self._pause(run, _objects(outcome.get("interrupts")))
        elif outcome.get("type") == "cancelled":
            self._emit(run, ("run_end", {"status": "cancelled"}, {}))
        else:
            for subagent in run.subagents:
                self._emit(subagent, *_completion({}))
            self._emit(run, *_completion(event))

    def _pause(self, run: Run, interrupts: list[Json]) -> None:
        """Nothing runs between an interrupt and its answer, so every open call waits."""
        asked = {
            _id(i, "toolCallId"): _prose(i.get("message") or i.get("reason")) for i in interrupts
        }
        reason = next(iter(asked.values()), None)
        for actor in run.actors():
            call_ids: list[str | None] = [*actor.agent.executing] or [None]
            for call_id in call_ids:
                wait = {"toolCallId": call_id, "reason": asked.get(call_id, reason)}
                self._emit(actor, ("wait_start", wait, {}))
        if thread := run.meta.get("sessionId"):
            self._paused[thread] = self.done.paused[thread] = run

    def _subagent_event(self, kind: str, event: Json, run: Run) -> None:
        subagent_id = _required(event, "subagentRunId")
        subagent = _actor(run, subagent_id)
        if not isinstance(subagent, _Subagent):
            if kind == "SUBAGENT_STARTED":
                self._start_subagent(subagent_id, event, run)
        elif kind == "SUBAGENT_ERROR":
            run.subagents.remove(subagent)
            self._emit(
                subagent, ("error.fatal", {"error": _prose(event.get("message")) or True}, {})
            )
        elif kind == "SUBAGENT_FINISHED":
            self._emit(subagent, *subagent.agent.end_model_calls())
            # A suspended sub-agent waits with its run, whose interrupt comes next.
            if _object(event.get("outcome")).get("type") != "suspended":
                run.subagents.remove(subagent)
                self._emit(subagent, *_completion(event))

    def _start_subagent(self, subagent_id: str, event: Json, run: Run) -> None:
        parent = _actor(run, _id(event, "parentSubagentRunId"))
        meta = {
            **run.meta,
            # A sub-agent's id need only be unique within its run.
            "runId": f"{run.meta['runId']}/{subagent_id}"[-_ID_CHARS:],
            "agent": _id(event, "name") or self._agent,
            "parentRunId": parent.meta["runId"],
            "parentToolCallId": _id(event, "parentToolCallId"),
        }
        subagent = _Subagent(subagent_id, meta)
        run.subagents = [*run.subagents[-_MOST_SUBAGENTS:], subagent]
        self._emit(parent, *parent.agent.end_chunks())
        start: Step = ("run_start", {"name": _id(event, "name")}, {"labels": {"runtime": SOURCE}})
        self._emit(subagent, start, ("turn_start", {}, {}))


def _same_thread(one: Run, other: Run) -> bool:
    return one.meta.get("sessionId") == other.meta.get("sessionId")


def _actor(run: Run, subagent_id: str | None) -> Run | _Subagent:
    return next((subagent for subagent in run.subagents if subagent.id == subagent_id), run)


def _completion(event: Json) -> list[Step]:
    return [("turn_end", {"finalContent": _prose(event.get("result"))}, {}), ("run_end", {}, {})]


def _usage(event: Json) -> Iterable[Step]:
    """Usage comes once, for each model of the run, so each total is a call of its own."""
    stage = {"runtimeStageId": "usage"}
    for total in _objects(event.get("usage")):
        usage = {name: int(_number(total.get(given)) or 0) for name, given in _USAGE.items()}
        yield "llm_start", {"model": _id(total, "model"), "provider": _id(total, "provider")}, stage
        yield "llm_end", {"usage": usage, "stopReason": "run total"}, stage


def _prompt(event: Json) -> str | None:
    messages = _objects(_object(event.get("input")).get("messages"))
    said = next((m.get("content") for m in reversed(messages) if m.get("role") == "user"), None)
    if isinstance(said, list):
        return "".join(_prose(part.get("text")) or "" for part in _objects(said))
    return _prose(said)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value <= 2**48 else None


def _prose(value: Any) -> str | None:
    return None if value is None else as_text(repair(value))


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
