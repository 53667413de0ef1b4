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
from hub.spans.facts import read_facts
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
# The counts that only a vendor's whole response may have, by their names there.
_BILLED_COUNTS = {
    "cache_write_1h": "cacheWrite1h",
    "input_audio": "inputAudio",
    "output_audio": "outputAudio",
    "web_searches": "webSearches",
}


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
        facts = self._facts = read_facts(self.attributes)
        # Instrumentations send no content unless they are asked to, so None is the common case.
        has_content = facts.has_content or self.events
        self._content = Content(self.attributes, self.events) if has_content else None
        self.role = self._role()
        # The agent that this span is, or says that it works for.
        self.agent_name = (facts.entity if self.role == "agent" else None) or facts.agent
        self._session = facts.session
        if facts.metadata:
            self.agent_name = self.agent_name or as_text(facts.metadata.get("lc_agent_name"))
            for name in names.SESSION_IN_METADATA:
                self._session = self._session or as_text(facts.metadata.get(name))
        # The name that this step gives to the agent whose span is its parent.
        self.agent_above = facts.agent_above
        # Whether this tool call was held back until a person confirms it.
        self.awaits_approval = facts.approval == "asked"
        # Whether this may be a call that an earlier trace held back.
        self.may_have_waited = self.role == "tool" and names.ADK_EVENT in self.attributes
        # Whether another hub ended this run or call, before it exported it.
        self.was_interrupted = facts.status == "interrupted"
        self._is_labelled = bool(facts.metadata or facts.user or facts.tags is not None)

    @property
    def run_id(self) -> str:
        """The id of a run that is named after this span."""
        return f"{self.trace_id}-{self.span_id}"

    def _role(self) -> Role:
        facts, attributes = self._facts, self.attributes
        if self.name == _MERGED_TOOLS or attributes.get("gen_ai.tool.name") == "(merged tools)":
            return "other"
        is_chain = facts.openinference_kind in ("AGENT", "CHAIN")
        if is_chain and facts.operation not in names.OPERATIONS:
            # LangChain's instrumentation says AGENT for anything with "agent" in its name.
            if self._text("tool.name"):
                return "tool"
            if self.name == facts.metadata.get("lc_agent_name"):
                return "agent"
            if self.name == facts.metadata.get("langgraph_node"):
                return "other"
        for attribute, roles in names.ROLES.items():
            if attribute in attributes and (role := roles.get(as_text(attributes[attribute]))):
                return role
        is_adk_call = self.name == "call_llm" and self._text("gen_ai.request.model")
        return "llm" if is_adk_call else "other"

    @property
    def role_by_name(self) -> Role:
        """What a span that is open, and has no attribute for it yet, will turn out to be."""
        if self.name == _MERGED_TOOLS or any(name in self.attributes for name in names.ROLES):
            return "other"
        return names.OPERATIONS.get(self.name.partition(" ")[0], "other")

    @property
    def default_agent(self) -> str | None:
        """An agent or a chain that names no agent goes by its own name."""
        is_agent = "agent" in (self.role, self.role_by_name) and not self._facts.vercel_operation
        if is_agent or self._facts.openinference_kind == "CHAIN":
            return self.name.removeprefix("invoke_agent").strip() or None
        return None

    @property
    def is_workflow(self) -> bool:
        """Google ADK puts one around every agent, under that agent's name."""
        return self._facts.operation == "invoke_workflow"

    @property
    def agent_key(self) -> str | None:
        """What an agent's span shares with the spans of its calls, if anything."""
        return self._facts.agent_call_id or self.agent_name

    @property
    def call_id(self) -> str:
        named = self._facts.tool_call_id or as_text(self._facts.metadata.get("lc_tool_call_id"))
        return named or self.span_id

    def within(self, outer: "Span | None") -> "Span":
        """Of two spans for one model call, the outer may have the messages, as in Google ADK."""
        if outer is None or not self.role == outer.role == "llm":
            return self
        return replace(self, attributes={**outer.attributes, **self.attributes})

    def meta(self, run_id: str) -> Json:
        """Traces overlap freely, so none of their runs takes part in the run-id guard."""
        agent, session = self.agent_name, self._session
        return {"runId": run_id, "agent": agent, "sessionId": session, "concurrent": True}

    def run_start(self, meta: Json) -> Json:
        labels = self._labels | {"runtime": "opentelemetry", "traceId": self.trace_id}
        meta = {**meta, "agent": meta.get("agent") or self.default_agent, "labels": labels}
        return _event("run_start", {"name": self.name or None}, meta, self.start_ns)

    def turn_start(self, meta: Json, prompt: str | None) -> Json:
        return _event("turn_start", {"userPrompt": prompt}, meta, self.start_ns)

    def turn_end(self, meta: Json, answer: str | None = None) -> Json:
        return _event("turn_end", {"finalContent": answer}, self._labelled(meta), self.end_ns)

    def run_end(self, meta: Json, *, may_wait: bool = False) -> list[Json]:
        """With `may_wait`, a run that stopped for approval waits and does not end."""
        if self.was_interrupted or (self.failed and self._cancelled()):
            return [_event("run_end", {"status": "cancelled"}, meta, self.end_ns)]
        if self.failed:
            return [_event("error.fatal", {"error": self._error()}, meta, self.end_ns)]
        pending = self._pending_approvals()
        answer = None if pending else self._answer()
        reason = f"Stopped for approval of {', '.join(pending)}" if pending else None
        turn_end = self.turn_end(meta, answer)
        if pending and may_wait:
            return [turn_end, _event("wait_start", {"reason": reason}, meta, self.end_ns)]
        return [turn_end, _event("run_end", {"outcome": reason}, meta, self.end_ns)]

    @property
    def tool_name(self) -> str:
        return self._facts.tool_name or self.name.removeprefix("execute_tool ") or "tool"

    def tool_start(self, meta: Json, call_id: str) -> Json:
        payload = {"toolCallId": call_id, "toolName": self.tool_name, "args": self.arguments}
        return _event("tool_start", payload, self._labelled(meta), self.start_ns)

    @cached_property
    def arguments(self) -> Any:
        args = parsed(self._facts.tool_arguments)
        if args is None:
            return self._content and self._content.in_event("gen_ai.tool.message", "content")
        # OpenLLMetry gives those of a Python call.
        is_by_keyword = as_object(args).keys() == {"args", "kwargs"} and not args["args"]
        return args["kwargs"] if is_by_keyword else args

    def tool_end(self, meta: Json, call_id: str) -> Json:
        result, approval = self._result(), self._facts.approval
        payload = {
            "toolCallId": call_id,
            "result": result,
            "error": self._call_error() if self.failed else None,
            "durationMs": self._duration_ms(),
        }
        if self._facts.tool_status == "error" and not self.failed:
            payload["error"] = as_text(result) or True
        if approval:
            why = "it was held back for approval" if approval == "asked" else "it was rejected"
            payload |= {"denied": True, "error": why, "result": None}
        return _event("tool_end", payload, meta, self.end_ns)

    def _result(self) -> Any:
        content = self._content
        result = (content and content.documents()) or parsed(self._facts.tool_result, _JSON_STARTS)
        if result is None and content:
            result = content.in_event("gen_ai.choice", "message")
        if isinstance(result, dict) and result.get("type") == "tool":
            result = as_object(result.get("data")).get("content", result)
        # Strands gives a list of parts.
        if as_items(result) and all(as_object(part).keys() == {"text"} for part in result):
            return Message(None, result).text or result
        return result

    def held_for_approval(self, meta: Json) -> list[Json]:
        """The turn ends first, since its end would interrupt the call that is announced."""
        turn_end = _event("turn_end", {}, meta, self.start_ns)
        return [turn_end, self.announcement(meta), self.wait_start(meta, self.call_id)]

    def announcement(self, meta: Json) -> Json:
        announced = self.tool_start(meta, self.call_id)
        announced["payload"]["pending"] = True
        return announced

    def wait_start(self, meta: Json, call_id: str) -> Json:
        wait = {"toolCallId": call_id, "ask": "approval", "answerable": False}
        return _event("wait_start", wait, meta, self.end_ns)

    def llm_start(self, meta: Json) -> Json:
        facts = self._facts
        payload = {
            "model": facts.model or facts.answering_model,
            "provider": facts.provider and self._provider,
            "input": self._content and self.model_input,
        }
        return _event("llm_start", payload, self._labelled(meta), self.start_ns, self.span_id)

    @cached_property
    def model_input(self) -> Json | None:
        return (self._content and self._content.model_input()) or None

    @cached_property
    def usage(self) -> dict[str, int] | None:
        usage = {}
        for field, value in self._facts.usage.items():
            amount = _amount(value)
            if amount is not None:
                usage[field] = int(amount)
        # Without the tokens, these alone would pass for the whole usage.
        if self._facts.response and "input" in self._facts.usage:
            for name, count in self._billed.items():
                if name in _BILLED_COUNTS and type(count) is int and 0 < count <= MAX_NUMBER:
                    usage[_BILLED_COUNTS[name]] = count
        return usage or None

    def llm_end(self, meta: Json) -> Json:
        facts, content, response_id = self._facts, self._content, self.response_id
        billed = self._billed if facts.response else {}
        reasons = as_items(facts.stop_reason)
        payload = {
            "model": facts.answering_model or facts.model,
            "provider": facts.provider and self._provider,
            "content": content and _last_text(content.answered, "assistant"),
            "toolCalls": (content and content.tool_calls()) or None,
            "usage": self.usage,
            "costUsd": _amount(facts.cost),
            "tier": facts.tier or as_text(billed.get("tier")),
            "stopReason": as_text(reasons[0] if reasons else facts.stop_reason),
            "error": self._call_error() if self.failed else None,
            # The Vercel AI SDK keeps a model's span open while the tools that it called run.
            "durationMs": _amount(facts.ms_to_finish) or self._duration_ms(),
        }
        if billed.get("other_fees") or self.attributes.get(names.COST_PARTIAL) is True:
            payload["otherFees"] = True
        if response_id:
            payload |= {"responseId": response_id, "fromSpan": True}
        return _event("llm_end", payload, meta, self.end_ns, self.span_id)

    def llm_update(self, meta: Json, stage: str) -> Json:
        """Gives this span's usage to the call that another span has reported without any."""
        payload = {"usage": self.usage, "costUsd": _amount(self._facts.cost)}
        return _event("llm_update", payload, meta, self.end_ns, stage)

    @property
    def response_id(self) -> str | None:
        if self._facts.response_id or not self._facts.response:
            return self._facts.response_id
        return as_text(self._response.get("id"))

    @property
    def instrumentation(self) -> str:
        """Differs for the spans of two instrumentations, even if a file has lost their scopes."""
        return " ".join([self.scope, *filter(self.attributes.__contains__, names.ROLES)])

    @property
    def answer_outline(self) -> str:
        """What any instrumentation would say of a model's answer."""
        if self._content is None:
            return ""
        calls = (f"{call['name']} {call.get('args')}" for call in self._content.tool_calls())
        return " ".join([_last_text(self._content.answered, "assistant") or "", *calls]).strip()

    @cached_property
    def _response(self) -> Json:
        """The vendor's response, if the span has it. Conventions name only some of what it says."""
        response = self._facts.response
        is_whole = isinstance(response, str) and ('"usage"' in response or '"choices"' in response)
        return as_object(parsed(response)) if is_whole else {}

    @cached_property
    def _billed(self) -> Billed:
        return read_response(self._response)

    @property
    def ends_before_prompt(self) -> bool:
        """The Vercel AI SDK ends a tool's span before that of the model, which has the prompt."""
        return self._facts.vercel_operation == "ai.toolCall"

    def prompt(self) -> str | None:
        if self.role == "tool":
            return None
        said = _last_text(self._content.sent, "user") if self._content else None
        if said or self.role == "llm":
            return said
        call = as_object(parsed(self.attributes.get("traceloop.entity.input")))
        arguments = [*as_items(call.get("args")), *as_object(call.get("kwargs")).values()]
        return self._plain("input") or next((a for a in arguments if isinstance(a, str)), None)

    def _answer(self) -> str | None:
        said = self._text("final_result")
        if self._content and not said:
            said = _last_text(self._content.answered, "assistant")
        returned = parsed(self.attributes.get("traceloop.entity.output"), _JSON_STARTS)
        return said or self._plain("output") or as_text(returned)

    def _plain(self, side: str) -> str | None:
        is_json = self._text(f"{side}.mime_type") == "application/json"
        return None if is_json else self._text(f"{side}.value")

    @cached_property
    def _provider(self) -> str | None:
        provider = self._facts.provider or ""
        if self._facts.vercel_operation:
            # Such as `openai.chat`: the provider, and which of its APIs.
            provider = provider.partition(".")[0]
        if provider.lower() in names.SDK_VENDORS:
            return self._provider_by_address() or provider
        return None if provider in names.NO_PROVIDERS else provider

    def _provider_by_address(self) -> str | None:
        url = self._facts.address
        if not url:
            return None
        if "://" not in url:
            host = f"[{url}]" if url.count(":") > 1 else url
            port = int(_amount(self.attributes.get(names.PORT)) or _HTTPS_PORT)
            url = f"https://{host}" if port == _HTTPS_PORT else f"https://{host}:{port}"
        try:
            return provider_at(url)
        except ValueError:
            return None

    def _labelled(self, meta: Json) -> Json:
        """The span that a run is named after may say less than its calls, or say it late."""
        return {**meta, "labels": self._labels} if self._is_labelled and self._labels else meta

    @cached_property
    def _labels(self) -> dict[str, str]:
        if not self._is_labelled:
            return {}
        known = given({"userId": self._facts.user, "tags": parsed(self._facts.tags)})
        labels = {}
        for name, value in (known | self._facts.metadata | known).items():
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
        calls = as_items(as_object(parsed(self.attributes.get("final_result"))).get("approvals"))
        return [name for call in calls if (name := as_text(as_object(call).get("tool_name")))]

    def _duration_ms(self) -> float | None:
        is_timed = 0 < self.start_ns <= self.end_ns
        return (self.end_ns - self.start_ns) / 1e6 if is_timed else None

    def _call_error(self) -> str | bool:
        """The hub knows a cancel by this word, and counts it as no failure."""
        return "cancelled" if self._cancelled() else self._error()

    def _error(self) -> str | bool:
        raised = next((found for name, found in reversed(self.events) if name == "exception"), {})
        parts = (as_text(raised.get(f"exception.{part}")) for part in ("type", "message"))
        described = ": ".join(part for part in parts if part)
        return described or self.status_message or self._text("error.type") or True

    def _cancelled(self) -> bool:
        kind = str(self._error()).partition(":")[0].partition("(")[0]
        return kind.endswith(_CANCELLATIONS)

    def _text(self, attribute: str) -> str | None:
        return as_text(self.attributes.get(attribute))


def _amount(value: Any) -> float | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= MAX_NUMBER else None


def _last_text(messages: list[Message], role: str) -> str | None:
    """The text of the last message from `role` that has any."""
    return next((m.text for m in reversed(messages) if m.role == role and m.text), None)


def _event(kind: str, payload: Json, meta: Json, at_ns: int, stage: str = "") -> Json:
    """A field may be None, which the hub takes as absent."""
    meta = meta.copy()
    if stage:
        meta["runtimeStageId"] = stage
    if at_ns > 0:
        meta["wallClockMs"] = at_ns / 1e6
    return {"type": kind, "payload": payload, "meta": meta}
