"""Reads what LangChain says of one model call: its input, its stream and its result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from hub.client import Run
from hub.client.integration import guarded
from hub.integrations import _frameworks as frameworks
from hub.integrations import _inputs as inputs
from hub.integrations._billing import report_apart
from hub.integrations._messages import pieces
from hub.integrations._providers import provider_at
from hub.parsing import usage as vendors

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


class ModelReport:
    def __init__(
        self,
        run: Run,
        serialized: Any,
        prompt: str | Sequence[BaseMessage],
        about: Mapping[str, Any],
        branch: str | None,
    ) -> None:
        metadata, params = about.get("metadata") or {}, about.get("invocation_params") or {}
        url = ((serialized or {}).get("kwargs") or {}).get("openai_api_base")
        self._run, self._prompt, self._params = run, prompt, params
        # The kind of callback that brings the text. Under the third event protocol both may.
        self._source: str | None = None
        self.call = run.model_call(
            metadata.get("ls_model_name") or _model_name(params),
            provider=provider_at(url) or metadata.get("ls_provider"),
            input=lambda: _input(prompt, params),
            branch=branch,
        )
        self.stream = frameworks.Stream(self.call)

    def on_chunk(self, token: Any, chunk: Any) -> None:
        calls = getattr(getattr(chunk, "message", None), "tool_call_chunks", None)
        self._stream("chunk", pieces(token, chunk), bool(calls))

    def on_event(self, event: Mapping[str, Any]) -> None:
        if delta := event.get("delta"):
            self._stream("event", pieces(delta), "args" in delta)

    def _stream(self, source: str, texts: Iterable[tuple[str, bool]], has_arguments: bool) -> None:
        self._run.raise_if_cancelled()
        found = [(text, thinking) for text, thinking in texts if text]
        if found and self._source in (None, source):
            self._source = source
            for text, thinking in found:
                self.stream.text(text, thinking=thinking)
        elif has_arguments:
            self.stream.arguments()
        elif not found:
            self.stream.other()

    @guarded
    def on_result(self, response: LLMResult) -> None:
        call, generation = self.call, response.generations[0][0]
        message = getattr(generation, "message", None)
        details = {
            **(response.llm_output or {}),
            **(generation.generation_info or {}),
            **getattr(message, "response_metadata", {}),
        }
        call.output = generation.text or None
        call.stop_reason = details.get("finish_reason") or details.get("stop_reason")
        asked, call.model = call.model, _model_name(details) or call.model
        call.tool_calls = _tool_calls(message)
        usage = getattr(message, "usage_metadata", None) or {}
        # Anthropic's own counts say more, but LangChain passes them on only for a whole answer.
        from_anthropic = details.get("model_provider") == "anthropic" and details.get("usage")
        if usage.get("total_cost") == 0:
            # That is LangChain's mark on an answer from its cache, which used no tokens.
            call.cost_usd = 0
            call.usage(input=0, output=0)
        elif from_anthropic:
            call.usage(**vendors.read_anthropic(from_anthropic))
            report_apart(self._run, asked, call.provider, vendors.iterations_apart(from_anthropic))
        elif usage.get("input_tokens") or usage.get("output_tokens"):
            self._set_usage(usage, details, getattr(message, "content", None))
        else:
            call.usage(**vendors.read_openai({**details, "usage": details.get("token_usage")}))

    def _set_usage(
        self, usage: Mapping[str, Any], details: Mapping[str, Any], content: Any
    ) -> None:
        parts = content if isinstance(content, list) else []
        blocks = [part for part in parts if isinstance(part, Mapping)]
        is_fast = self._params.get("speed") == "fast"
        given, made = usage.get("input_token_details"), usage.get("output_token_details")
        for_an_hour = _count(given, "ephemeral_1h_input_tokens")
        by_lifetime = for_an_hour + _count(given, "ephemeral_5m_input_tokens")
        written = by_lifetime or _count(given, "cache_creation")
        # A stream gives only the total. The request says how long that is kept.
        if written and not by_lifetime and set(self._cache_lifetimes()) == {"1h"}:
            for_an_hour = written
        self.call.usage(
            input=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            cache_read=_count(given, "cache_read"),
            cache_write=written,
            cache_write_1h=for_an_hour or None,
            thinking=_count(made, "reasoning"),
            input_audio=_count(given, "audio"),
            output_audio=_count(made, "audio"),
            web_searches=vendors.count_searches(blocks),
            tier="fast" if is_fast else _once(details.get("service_tier")),
            other_fees=vendors.has_tool_fees(blocks),
        )

    def _cache_lifetimes(self) -> Iterator[str | None]:
        contents = (getattr(message, "content", None) for message in self._prompt)
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        for marked in (self._params, *(self._params.get("tools") or ()), *blocks):
            if isinstance(marked, Mapping) and marked.get("cache_control"):
                yield marked["cache_control"].get("ttl")


def _count(details: Mapping[str, Any] | None, name: str) -> int:
    """A count under its own name, or with a service tier before it: `priority_cache_read`."""
    return max((n or 0 for key, n in (details or {}).items() if key.endswith(name)), default=0)


def _model_name(details: Mapping[str, Any]) -> str | None:
    return _once(details.get("model_name") or details.get("model") or details.get("model_id"))


def _once(name: Any) -> str | None:
    if not isinstance(name, str):
        return None
    # Joining a stream's chunks repeats the name once for each chunk that had it.
    return name[: (name + name).find(name, 1)]


def _tool_calls(message: Any) -> list[dict[str, Any]] | None:
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    return [{key: call.get(key) for key in ("id", "name", "args")} for call in calls] or None


def _input(prompt: str | Sequence[BaseMessage], params: Mapping[str, Any]) -> dict[str, Any]:
    system: list[str] = []
    messages: list[dict[str, Any]] = []
    if isinstance(prompt, str):
        messages.append({"role": "user", "content": prompt})
    else:
        for message in prompt:
            if message.type == "system" and not messages:
                system.append(message.text)
            else:
                messages.append(_message(message))
    return {
        "system": "\n\n".join(system) or None,
        "messages": messages,
        "tools": [_tool(tool) for tool in params.get("tools") or ()] or None,
        "parameters": frameworks.parameters(params),
    }


def _message(message: BaseMessage) -> dict[str, Any]:
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    answers = getattr(message, "tool_call_id", None)
    return inputs.message(role, message.content, calls=_tool_calls(message), answers=answers)


def _tool(tool: Any) -> dict[str, Any]:
    return inputs.tool(tool if isinstance(tool, Mapping) else vars(tool))
