"""What an OpenTelemetry span means, under the GenAI and the OpenInference conventions.

The span processor and OTLP ingest both use this. They differ only in how they find a span's run.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["agent", "llm", "tool", "other"]

_LARGEST = 2**48
_OPERATIONS: dict[str | None, Role] = {
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "chat": "llm",
    "text_completion": "llm",
    "generate_content": "llm",
    "execute_tool": "tool",
}
_KINDS: dict[str | None, Role] = {"AGENT": "agent", "LLM": "llm", "TOOL": "tool"}
# `gen_ai.aggregated_usage.*` is left out: it repeats the usage of an agent's model calls.
_USAGE = {
    "input": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cacheRead": (
        "gen_ai.usage.cache_read.input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cacheWrite": (
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "thinking": (
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
_CANCELLATIONS = ("CancelledError", "GeneratorExit", "KeyboardInterrupt", "AbortError")


@dataclass
class Span:
    """A span from either side. Ids are hexadecimal; `parent_id` is None for a local root."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Mapping[str, Any]
    failed: bool = False
    status_message: str = ""
    # The attributes of its last `exception` event.
    exception: Mapping[str, Any] | None = None

    @property
    def run_id(self) -> str:
        """The id of a run that is named after this span."""
        return f"{self.trace_id}-{self.span_id}"

    @cached_property
    def role(self) -> Role:
        if role := _OPERATIONS.get(self._text("gen_ai.operation.name")):
            return role
        kind = self._text("openinference.span.kind")
        if kind in ("AGENT", "CHAIN"):
            # LangChain's instrumentation says AGENT for anything with "agent" in its name.
            if self._text("tool.name"):
                return "tool"
            if self.name == self._metadata.get("lc_agent_name"):
                return "agent"
            if self.name == self._metadata.get("langgraph_node"):
                return "other"
        return _KINDS.get(kind, "other")

    @property
    def agent_name(self) -> str | None:
        """The agent that this span is, or says that it works for."""
        named = self._text("gen_ai.agent.name", "agent.name", "gen_ai.workflow.name")
        return named or _text(self._metadata.get("lc_agent_name"))

    @property
    def default_agent(self) -> str | None:
        """An agent or a chain that names no agent goes by its own name."""
        if self.role == "agent" or self._text("openinference.span.kind") == "CHAIN":
            return self.name.removeprefix("invoke_agent").strip() or None
        return None

    @property
    def agent_key(self) -> str | None:
        """What an agent's span shares with the spans of its calls, if anything."""
        return self._text("gen_ai.agent.call.id") or self.agent_name

    @property
    def call_id(self) -> str:
        given = self._text("gen_ai.tool.call.id", "tool_call.id", "tool.id")
        return given or _text(self._metadata.get("lc_tool_call_id")) or self.span_id

    def meta(self, run_id: str) -> Json:
        """Traces overlap freely, so none of their runs takes part in the run-id guard."""
        session = self._text("gen_ai.conversation.id", "session.id")
        return {"runId": run_id, "agent": self.agent_name, "sessionId": session, "concurrent": True}

    def run_start(self, meta: Json) -> Json:
        labels = {"runtime": "opentelemetry", "traceId": self.trace_id}
        meta = {**meta, "agent": meta.get("agent") or self.default_agent, "labels": labels}
        return _event("run_start", {"name": self.name or None}, meta, self.start_ns)

    def turn_start(self, meta: Json, prompt: str | None) -> Json:
        return _event("turn_start", {"userPrompt": prompt}, meta, self.start_ns)

    def run_end(self, meta: Json, *, may_wait: bool = False) -> list[Json]:
        """With `may_wait`, a run that stopped for approval waits and does not end."""
        if self.failed and self._cancelled():
            return [_event("run_end", {"status": "cancelled"}, meta, self.end_ns)]
        if self.failed:
            return [_event("error.fatal", {"error": self._error()}, meta, self.end_ns)]
        pending = self._pending_approvals()
        answer = None if pending else self._answer()
        reason = f"Stopped for approval of {', '.join(pending)}" if pending else None
        turn_end = _event("turn_end", {"finalContent": answer}, meta, self.end_ns)
        if pending and may_wait:
            return [turn_end, _event("wait_start", {"reason": reason}, meta, self.end_ns)]
        return [turn_end, _event("run_end", {"outcome": reason}, meta, self.end_ns)]

    def tool_start(self, meta: Json, call_id: str) -> Json:
        name = self._text("gen_ai.tool.name", "tool.name")
        payload = {
            "toolCallId": call_id,
            "toolName": name or self.name.removeprefix("execute_tool ") or "tool",
            "args": _parsed(self._first("gen_ai.tool.call.arguments", "input.value")),
        }
        return _event("tool_start", payload, meta, self.start_ns)

    def tool_end(self, meta: Json, call_id: str) -> Json:
        result = _parsed(self._first("gen_ai.tool.call.result", "output.value"))
        if isinstance(result, dict) and result.get("type") == "tool":
            result = _object(result.get("data")).get("content", result)
        payload = {"toolCallId": call_id, "result": result, **self._ending()}
        return _event("tool_end", payload, meta, self.end_ns)

    def llm_start(self, meta: Json) -> Json:
        payload = {
            "model": self._text("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
            "provider": self._text(
                "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"
            ),
        }
        return _event("llm_start", payload, {**meta, "runtimeStageId": self.span_id}, self.start_ns)

    def llm_end(self, meta: Json) -> Json:
        counts = {field: self._number(*names) for field, names in _USAGE.items()}
        reasons = self._first("gen_ai.response.finish_reasons", "llm.finish_reason")
        payload = {
            "content": self._message("output", "assistant"),
            "usage": {field: int(n) for field, n in counts.items() if n is not None} or None,
            "costUsd": self._number("operation.cost", "llm.cost.total"),
            "stopReason": _text(next(iter(_items(reasons)), reasons)),
            **self._ending(),
        }
        return _event("llm_end", payload, {**meta, "runtimeStageId": self.span_id}, self.end_ns)

    def prompt(self) -> str | None:
        said = self._message("input", "user")
        return said if said or self.role in ("llm", "tool") else self._plain("input")

    def _answer(self) -> str | None:
        said = self._text("final_result") or self._message("output", "assistant")
        return said or self._plain("output")

    def _plain(self, side: str) -> str | None:
        is_json = self._text(f"{side}.mime_type") == "application/json"
        return None if is_json else self._text(f"{side}.value")

    def _message(self, side: str, role: str) -> str | None:
        """The text of the last message from `role` that has any."""
        texts = [text for sender, text in self._messages(side) if sender == role and text]
        return texts[-1] if texts else None

    def _messages(self, side: str) -> Iterator[tuple[Any, str | None]]:
        for message in map(_object, _items(_parsed(self._first(f"gen_ai.{side}.messages")))):
            parts = [
                p for p in map(_object, _items(message.get("parts"))) if p.get("type") == "text"
            ]
            yield message.get("role"), "".join(_text(part.get("content")) or "" for part in parts)
        for index in range(len(self.attributes)):
            prefix = f"llm.{side}_messages.{index}.message"
            if sender := self._text(f"{prefix}.role"):
                first_part = f"{prefix}.contents.0.message_content.text"
                yield sender, self._text(f"{prefix}.content", first_part)

    def _pending_approvals(self) -> list[str]:
        calls = _items(_object(_parsed(self._first("final_result"))).get("approvals"))
        return [name for call in calls if (name := _text(_object(call).get("tool_name")))]

    def _ending(self) -> Json:
        duration = (self.end_ns - self.start_ns) / 1e6
        timed = self.start_ns > 0 and duration >= 0
        return {"error": self._error(), "durationMs": duration if timed else None}

    def _error(self) -> str | bool | None:
        if not self.failed:
            return None
        raised = self.exception or {}
        parts = (_text(raised.get(f"exception.{part}")) for part in ("type", "message"))
        described = ": ".join(part for part in parts if part)
        return described or self.status_message or self._text("error.type") or True

    def _cancelled(self) -> bool:
        kind = str(self._error()).partition(":")[0].partition("(")[0]
        return kind.endswith(_CANCELLATIONS)

    @cached_property
    def _metadata(self) -> Json:
        return _object(_parsed(self.attributes.get("metadata")))

    def _first(self, *names: str) -> Any:
        return next((v for name in names if (v := self.attributes.get(name)) is not None), None)

    def _text(self, *names: str) -> str | None:
        return next((text for name in names if (text := _text(self.attributes.get(name)))), None)

    def _number(self, *names: str) -> float | None:
        try:
            number = float(self._first(*names))
        except (TypeError, ValueError, OverflowError):
            return None
        return number if 0 <= number <= _LARGEST else None


def _event(kind: str, payload: Json, meta: Json, at_ns: int) -> Json:
    meta = {**meta, "wallClockMs": at_ns / 1e6 if at_ns > 0 else None}
    return {"type": kind, "payload": _given(payload), "meta": _given(meta)}


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _text(value: Any) -> str | None:
    return (str(value) or None) if isinstance(value, str | int) else None


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _parsed(value: Any) -> Any:
    """Attributes cannot always nest, so objects and arrays often come as JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value
