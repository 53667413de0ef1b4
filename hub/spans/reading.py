"""What an OpenTelemetry span means, under the conventions that `attributes.py` lists.

The span processor and OTLP ingest both use this. They differ only in how they find a span's run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hub.network.providers import provider_at
from hub.parsing.decode import Json, as_object
from hub.parsing.usage import Billed, read_response
from hub.spans import attributes as names
from hub.spans.attributes import Role
from hub.spans.content import Content, Message, SpanEvent, as_items, as_text, given, parsed
from hub.spans.frameworks import restated
from hub.spans.lazy import cached_property
from hub.wire.base import MAX_LABELS, MAX_NUMBER

__all__ = ["Json", "Role", "Span"]

# Room is left for the labels that the hub adds.
_MAX_LABELS = MAX_LABELS - 4
_HTTPS_PORT = 443
_MAX_LABEL_NAME_CHARS = 200
_CANCELLATIONS = ("CancelledError", "GeneratorExit", "KeyboardInterrupt", "AbortError")
# Google ADK sums up parallel tool calls, which have spans of their own, in one more.
_MERGED_TOOLS = "execute_tool (merged)"
_JSON_STARTS = ("{", "[", '"')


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
    events: Sequence[SpanEvent] = ()
    # The name of the instrumentation library that made it.
    scope: str = ""

    def __post_init__(self) -> None:
        if more := restated(self.name, self.attributes):
            self.attributes = {**self.attributes, **more}

    @property
    def run_id(self) -> str:
        """The id of a run that is named after this span."""
        return f"{self.trace_id}-{self.span_id}"

    @cached_property
    def role(self) -> Role:
        if self.name == _MERGED_TOOLS or self._text("gen_ai.tool.name") == "(merged tools)":
            return "other"
        kind = self._text("openinference.span.kind")
        if kind in ("AGENT", "CHAIN") and not self._role_by("gen_ai.operation.name"):
            # LangChain's instrumentation says AGENT for anything with "agent" in its name.
            if self._text("tool.name"):
                return "tool"
            if self.name == self._metadata.get("lc_agent_name"):
                return "agent"
            if self.name == self._metadata.get("langgraph_node"):
                return "other"
        for attribute in names.ROLES:
            if attribute in self.attributes and (role := self._role_by(attribute)):
                return role
        is_adk_call = self.name == "call_llm" and self._text("gen_ai.request.model")
        return "llm" if is_adk_call else "other"

    @property
    def role_by_name(self) -> Role:
        """What a span that is open, and has no attribute for it yet, will turn out to be."""
        if self.name == _MERGED_TOOLS or any(name in self.attributes for name in names.ROLES):
            return "other"
        return names.OPERATIONS.get(self.name.partition(" ")[0], "other")

    @cached_property
    def agent_name(self) -> str | None:
        """The agent that this span is, or says that it works for."""
        own = self._text("traceloop.entity.name") if self.role == "agent" else None
        return own or self._text(*names.AGENT) or as_text(self._metadata.get("lc_agent_name"))

    @property
    def default_agent(self) -> str | None:
        """An agent or a chain that names no agent goes by its own name."""
        is_agent = "agent" in (self.role, self.role_by_name) and not self._text("ai.operationId")
        if is_agent or self._text("openinference.span.kind") == "CHAIN":
            return self.name.removeprefix("invoke_agent").strip() or None
        return None

    @property
    def agent_above(self) -> str | None:
        """The name that this step gives to the agent whose span is its parent."""
        return self._text(names.NAMES_ITS_AGENT)

    @property
    def is_workflow(self) -> bool:
        """Google ADK puts one around every agent, under that agent's name."""
        return self._text("gen_ai.operation.name") == "invoke_workflow"

    @property
    def awaits_approval(self) -> bool:
        """Whether this tool call was held back until a person confirms it."""
        return self._text(names.APPROVAL) == "asked"

    @property
    def may_have_waited(self) -> bool:
        """Whether this may be a call that an earlier trace held back."""
        return names.ADK_EVENT in self.attributes and self.role == "tool"

    @property
    def agent_key(self) -> str | None:
        """What an agent's span shares with the spans of its calls, if anything."""
        return self._text("gen_ai.agent.call.id") or self.agent_name

    @property
    def call_id(self) -> str:
        named = self._text(*names.TOOL_CALL_ID)
        return named or as_text(self._metadata.get("lc_tool_call_id")) or self.span_id

    def within(self, outer: "Span | None") -> "Span":
        """Of two spans for one model call, the outer may have the messages, as in Google ADK."""
        if outer is None or not self.role == outer.role == "llm":
            return self
        return replace(self, attributes={**outer.attributes, **self.attributes})

    def meta(self, run_id: str) -> Json:
        """Traces overlap freely, so none of their runs takes part in the run-id guard."""
        session = self._text(*names.SESSION)
        if self._metadata:
            for name in names.SESSION_IN_METADATA:
                session = session or as_text(self._metadata.get(name))
        return {"runId": run_id, "agent": self.agent_name, "sessionId": session, "concurrent": True}

    def run_start(self, meta: Json) -> Json:
        labels = self._labels | {"runtime": "opentelemetry", "traceId": self.trace_id}
        meta = {**meta, "agent": meta.get("agent") or self.default_agent, "labels": labels}
        return _event("run_start", {"name": self.name or None}, meta, self.start_ns)

    def turn_start(self, meta: Json, prompt: str | None) -> Json:
        return _event("turn_start", {"userPrompt": prompt}, meta, self.start_ns)

    def run_end(self, meta: Json, *, may_wait: bool = False) -> list[Json]:
        """With `may_wait`, a run that stopped for approval waits and does not end."""
        if self.was_interrupted or (self.failed and self._cancelled()):
            return [_event("run_end", {"status": "cancelled"}, meta, self.end_ns)]
        if self.failed:
            return [_event("error.fatal", {"error": self._error()}, meta, self.end_ns)]
        pending = self._pending_approvals()
        answer = None if pending else self._answer()
        reason = f"Stopped for approval of {', '.join(pending)}" if pending else None
        turn_end = _event("turn_end", {"finalContent": answer}, self._labelled(meta), self.end_ns)
        if pending and may_wait:
            return [turn_end, _event("wait_start", {"reason": reason}, meta, self.end_ns)]
        return [turn_end, _event("run_end", {"outcome": reason}, meta, self.end_ns)]

    @property
    def was_interrupted(self) -> bool:
        """Whether another hub ended this run or call, before it exported it."""
        return self._text("livehub.status") == "interrupted"

    def tool_start(self, meta: Json, call_id: str) -> Json:
        name = self._text(*names.TOOL_NAME) or self.name.removeprefix("execute_tool ") or "tool"
        payload = {"toolCallId": call_id, "toolName": name, "args": self.arguments}
        return _event("tool_start", payload, self._labelled(meta), self.start_ns)

    @cached_property
    def arguments(self) -> Any:
        args = parsed(self._first(*names.TOOL_ARGUMENTS))
        if args is None:
            return self._content.in_event("gen_ai.tool.message", "content")
        # OpenLLMetry gives those of a Python call.
        is_by_keyword = as_object(args).keys() == {"args", "kwargs"} and not args["args"]
        return args["kwargs"] if is_by_keyword else args

    def tool_end(self, meta: Json, call_id: str) -> Json:
        result = self._content.documents() or parsed(self._first(*names.TOOL_RESULT), _JSON_STARTS)
        if result is None:
            result = self._content.in_event("gen_ai.choice", "message")
        if isinstance(result, dict) and result.get("type") == "tool":
            result = as_object(result.get("data")).get("content", result)
        # Strands gives a list of parts.
        if as_items(result) and all(as_object(part).keys() == {"text"} for part in result):
            result = Message(None, result).text or result
        payload = {"toolCallId": call_id, "result": result, **self._ending()}
        if self._text("gen_ai.tool.status") == "error" and not self.failed:
            payload["error"] = as_text(result) or True
        if approval := self._text(names.APPROVAL):
            why = "it was held back for approval" if approval == "asked" else "it was rejected"
            payload |= {"denied": True, "error": why, "result": None}
        return _event("tool_end", payload, meta, self.end_ns)

    def held_for_approval(self, meta: Json) -> list[Json]:
        """The turn ends first, since its end would interrupt the call that is announced."""
        announced = self.tool_start(meta, self.call_id)
        announced["payload"]["pending"] = True
        wait = {"toolCallId": self.call_id, "ask": "approval", "answerable": False}
        turn_end = _event("turn_end", {}, meta, self.start_ns)
        return [turn_end, announced, _event("wait_start", wait, meta, self.end_ns)]

    def llm_start(self, meta: Json) -> Json:
        payload = {**self._model(*names.MODEL, *names.ANSWERING_MODEL), "input": self.model_input}
        meta = {**self._labelled(meta), "runtimeStageId": self.span_id}
        return _event("llm_start", payload, meta, self.start_ns)

    @cached_property
    def model_input(self) -> Json | None:
        return self._content.model_input() or None

    @cached_property
    def usage(self) -> dict[str, int] | None:
        counts = {
            field: self._number(*attributes)
            for field, attributes in names.USAGE.items()
            if not self.attributes.keys().isdisjoint(attributes)
        }
        billed = self._billed
        for field, count in (
            ("cacheWrite1h", billed.get("cache_write_1h")),
            ("inputAudio", billed.get("input_audio")),
            ("outputAudio", billed.get("output_audio")),
            ("webSearches", billed.get("web_searches")),
        ):
            # Without the tokens, these alone would pass for the whole usage.
            if "input" in counts and type(count) is int and 0 < count <= MAX_NUMBER:
                counts[field] = count
        return {field: int(n) for field, n in counts.items() if n is not None} or None

    def llm_end(self, meta: Json) -> Json:
        billed, is_partial = self._billed, self.attributes.get(names.COST_PARTIAL) is True
        reasons = self._first(*names.STOP_REASON)
        payload = {
            **self._model(*names.ANSWERING_MODEL, *names.MODEL),
            "content": _last_text(self._content.answered, "assistant"),
            "toolCalls": self._content.tool_calls() or None,
            "usage": self.usage,
            "costUsd": self._number(*names.COST),
            "tier": self._text(*names.TIER) or as_text(billed.get("tier")),
            "otherFees": billed.get("other_fees") or is_partial or None,
            "responseId": self.response_id,
            "fromSpan": bool(self.response_id) or None,
            "stopReason": as_text(next(iter(as_items(reasons)), reasons)),
            **self._ending(),
        }
        # The Vercel AI SDK keeps a model's span open while the tools that it called run.
        payload["durationMs"] = self._number("ai.response.msToFinish") or payload["durationMs"]
        return _event("llm_end", payload, {**meta, "runtimeStageId": self.span_id}, self.end_ns)

    def llm_update(self, meta: Json, stage: str) -> Json:
        """Gives this span's usage to the call that another span has reported without any."""
        payload = {"usage": self.usage, "costUsd": self._number(*names.COST)}
        return _event("llm_update", payload, {**meta, "runtimeStageId": stage}, self.end_ns)

    @cached_property
    def response_id(self) -> str | None:
        return self._text(*names.RESPONSE_ID) or as_text(self._response.get("id"))

    @property
    def instrumentation(self) -> str:
        """Differs for the spans of two instrumentations, even if a file has lost their scopes."""
        return " ".join([self.scope, *(name for name in names.ROLES if name in self.attributes)])

    @property
    def answer_outline(self) -> str:
        """What any instrumentation would say of a model's answer."""
        calls = (f"{call['name']} {call.get('args')}" for call in self._content.tool_calls())
        return " ".join([_last_text(self._content.answered, "assistant") or "", *calls]).strip()

    @cached_property
    def _response(self) -> Json:
        """The vendor's response, if the span has it. Conventions name only some of what it says."""
        response = self.attributes.get(names.RESPONSE)
        is_whole = isinstance(response, str) and ('"usage"' in response or '"choices"' in response)
        return as_object(parsed(response)) if is_whole else {}

    @cached_property
    def _billed(self) -> Billed:
        return read_response(self._response)

    @property
    def ends_before_prompt(self) -> bool:
        """The Vercel AI SDK ends a tool's span before that of the model, which has the prompt."""
        return self._text("ai.operationId") == "ai.toolCall"

    def prompt(self) -> str | None:
        if self.role == "tool":
            return None
        said = _last_text(self._content.sent, "user")
        if said or self.role == "llm":
            return said
        call = as_object(parsed(self._first("traceloop.entity.input")))
        arguments = [*as_items(call.get("args")), *as_object(call.get("kwargs")).values()]
        return self._plain("input") or next((a for a in arguments if isinstance(a, str)), None)

    def _answer(self) -> str | None:
        said = self._text("final_result") or _last_text(self._content.answered, "assistant")
        returned = parsed(self._first("traceloop.entity.output"), _JSON_STARTS)
        return said or self._plain("output") or as_text(returned)

    def _plain(self, side: str) -> str | None:
        is_json = self._text(f"{side}.mime_type") == "application/json"
        return None if is_json else self._text(f"{side}.value")

    def _model(self, *attributes: str) -> Json:
        provider = self._text(*names.PROVIDER)
        if provider and self._text("ai.operationId"):
            # Such as `openai.chat`: the provider, and which of its APIs.
            provider = provider.partition(".")[0]
        provider = None if provider in names.NO_PROVIDERS else provider
        if provider and provider.lower() in names.SDK_VENDORS:
            provider = self._provider_by_address() or provider
        return {"model": self._text(*attributes), "provider": provider}

    def _provider_by_address(self) -> str | None:
        url = self._text(names.BASE_URL, names.HOST)
        if not url:
            return None
        if "://" not in url:
            host = f"[{url}]" if url.count(":") > 1 else url
            port = int(self._number(names.PORT) or _HTTPS_PORT)
            url = f"https://{host}" if port == _HTTPS_PORT else f"https://{host}:{port}"
        try:
            return provider_at(url)
        except ValueError:
            return None

    def _labelled(self, meta: Json) -> Json:
        """The span that a run is named after may say less than its calls, or say it late."""
        return {**meta, "labels": self._labels} if self._labels else meta

    @cached_property
    def _labels(self) -> dict[str, str]:
        if not self._metadata and self.attributes.keys().isdisjoint(names.USER + names.TAGS):
            return {}
        known = given({"userId": self._text(*names.USER), "tags": parsed(self._first(*names.TAGS))})
        labels = {}
        for name, value in (known | self._metadata | known).items():
            items = [
                item
                for item in as_items(value) or [value]
                if isinstance(item, str | int | float) and item != ""
            ]
            is_own = not name.startswith(names.INTERNAL_METADATA)
            if items and is_own and len(name) <= _MAX_LABEL_NAME_CHARS:
                texts = (str(i).lower() if isinstance(i, bool) else str(i) for i in items)
                labels["userId" if name == "user_id" else name] = ",".join(texts)
        return dict(list(labels.items())[:_MAX_LABELS])

    def _pending_approvals(self) -> list[str]:
        calls = as_items(as_object(parsed(self._first("final_result"))).get("approvals"))
        return [name for call in calls if (name := as_text(as_object(call).get("tool_name")))]

    def _ending(self) -> Json:
        duration = (self.end_ns - self.start_ns) / 1e6
        timed = self.start_ns > 0 and duration >= 0
        # The hub knows a cancel by this word, and counts it as no failure.
        error = "cancelled" if self.failed and self._cancelled() else self._error()
        return {"error": error, "durationMs": duration if timed else None}

    def _error(self) -> str | bool | None:
        if not self.failed:
            return None
        raised = next((found for name, found in reversed(self.events) if name == "exception"), {})
        parts = (as_text(raised.get(f"exception.{part}")) for part in ("type", "message"))
        described = ": ".join(part for part in parts if part)
        return described or self.status_message or self._text("error.type") or True

    def _cancelled(self) -> bool:
        kind = str(self._error()).partition(":")[0].partition("(")[0]
        return kind.endswith(_CANCELLATIONS)

    @cached_property
    def _content(self) -> Content:
        return Content(self.attributes, self.events)

    @cached_property
    def _metadata(self) -> Json:
        metadata = dict(as_object(parsed(self.attributes.get("metadata"))))
        for name, value in self.attributes.items():
            if name.startswith(names.METADATA_PREFIXES):
                prefix = next(filter(name.startswith, names.METADATA_PREFIXES))
                metadata[name.removeprefix(prefix)] = value
        return metadata

    def _role_by(self, attribute: str) -> Role | None:
        return names.ROLES[attribute].get(self._text(attribute))

    def _first(self, *attributes: str) -> Any:
        for name in attributes:
            if (value := self.attributes.get(name)) is not None:
                return value
        return None

    def _text(self, *attributes: str) -> str | None:
        for name in attributes:
            if name in self.attributes and (text := as_text(self.attributes[name])):
                return text
        return None

    def _number(self, *attributes: str) -> float | None:
        value = self._first(*attributes)
        if value is None:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        return number if 0 <= number <= MAX_NUMBER else None


def _last_text(messages: list[Message], role: str) -> str | None:
    """The text of the last message from `role` that has any."""
    if not messages:
        return None
    return next((m.text for m in reversed(messages) if m.role == role and m.text), None)


def _event(kind: str, payload: Json, meta: Json, at_ns: int) -> Json:
    meta = given(meta)
    if at_ns > 0:
        meta["wallClockMs"] = at_ns / 1e6
    return {"type": kind, "payload": given(payload), "meta": meta}
