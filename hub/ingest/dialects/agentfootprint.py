"""agentfootprint's events, exactly as `runner.on('*', …)` emits them.

They come among native events, in the same frames, so `ingest/reader.py` calls `translate`.
"""

from typing import Any

from hub.ingest.convert import convert, read_event, read_meta
from hub.parsing.decode import Json, as_object, optional_text, repair
from hub.wire import events as ev

PREFIX = "agentfootprint."
_NO_RUN = "consumer-scope"
# Of these, one that is named like a native event has that event's payload too.
_NATIVE_FAMILIES = ("stream.", "agent.turn_", "error.fatal")
# What a tool may say of its own result, without throwing.
_FAILED = ("failure", "invalid", "denied")


def translate(event: Json) -> list[ev.Event]:
    name = event["type"].removeprefix(PREFIX)
    meta = _native_meta(as_object(event.get("meta")))
    payload = as_object(event.get("payload"))
    if name in ("pause.request", "pause.resume"):
        return [_pause_or_resume(name, repair(payload), meta)]
    names_no_run = meta.get("runId") == _NO_RUN
    native = None if names_no_run else _native(name, payload)
    if native:
        translated = read_event({"type": native[0], "payload": native[1], "meta": meta})
    else:
        sent = repair(event.get("payload"))
        translated = ev.Other(read_meta(meta), repair(event["type"]), sent, True, names_no_run)
    if name in ("agent.turn_end", "composition.exit") and not (meta["branch"] or names_no_run):
        failed = payload.get("status") == "err"
        ending = ev.RunEndPayload("failed" if failed else "completed")
        return [translated, ev.RunEnd(translated.meta, ending)]
    return [translated]


def _parts(path: Any) -> list[str]:
    return [part for part in path if isinstance(part, str)] if isinstance(path, list) else []


def _native_meta(meta: Json) -> Json:
    strands = _parts(meta.get("subflowPath"))
    branch = "/".join(s for s in strands if s != "final" and not s.startswith("sf-"))
    composition = _parts(meta.get("compositionPath"))
    agent = composition[0].split(":", 1)[-1] if composition else None
    return {**meta, "branch": branch, "agent": meta.get("agent") or agent}


def _native(name: str, payload: Json) -> tuple[str, Json] | None:
    if name == "stream.thinking_delta":
        thought = payload.get("content", payload.get("delta"))
        return (
            ("token", {"content": thought, "thinking": True}) if thought else ("llm_progress", {})
        )
    if name == "stream.llm_start":
        return "llm_start", {**payload, **_counted_apart(payload.get("provider"))}
    if name == "stream.llm_end" and not any(as_object(payload.get("usage")).values()):
        # Its providers put zeros where a server reported no usage.
        return "llm_end", {**payload, "usage": None}
    if name == "cost.tick" and payload.get("estimatedUsd") is not None:
        return "llm_cost", {"costUsd": payload["estimatedUsd"]}
    status = payload.get("status")
    if name == "stream.tool_end" and (payload.get("error") is True or status in _FAILED):
        error = optional_text(payload.get("result") or None) or True
        return "tool_end", {**payload, "error": error, "denied": status == "denied"}
    if name == "stream.tool_progress" and payload.get("payload") is not None:
        return "tool_progress", {"message": optional_text(payload["payload"]), **payload}
    native = name.removeprefix("stream.").removeprefix("agent.")
    is_native = name.startswith(_NATIVE_FAMILIES) and native in ev.NATIVE_TYPES
    return (native, payload) if is_native else None


def _counted_apart(provider: Any) -> Json:
    """agentfootprint passes on each vendor's counts as they are."""
    name = str(provider)
    return {
        "cacheApart": "anthropic" in name or "bedrock" in name,
        "thinkingApart": "gemini" in name,
    }


def _pause_or_resume(name: str, payload: Json, meta: Json) -> ev.Event:
    question = as_object(payload.get("questionPayload"))
    call_id, reason = question.get("toolCallId"), question.get("question") or payload.get("reason")
    wait = ev.WaitPayload(optional_text(call_id), optional_text(reason))
    if name == "pause.request":
        return ev.Pause(read_meta(meta), wait)
    paused_ms = payload.get("pausedDurationMs")
    return convert({"meta": read_meta(meta), "payload": wait, "pausedMs": paused_ms}, ev.Resume)
