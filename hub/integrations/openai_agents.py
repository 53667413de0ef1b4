"""The OpenAI Agents SDK: call `install()`, and every `Runner` call is reported.

It wraps the SDK's runner, because tracing sees neither prompts, tokens nor approvals, and is often
turned off. Two things that it uses are not stable in the SDK. Without the runner hook, importing
this module fails. Without the stream's private queue, it warns once and reports no tokens.
"""

import asyncio
import functools
from collections.abc import Hashable, Mapping
from typing import Any

from agents import RunHooks, RunResult, RunResultStreaming, RunState, get_current_span
from agents import __version__ as sdk_version
from agents.items import ItemHelpers, ModelResponse
from agents.lifecycle import RunHooksBase
from agents.tracing import get_current_trace

from hub.client import Client, ToolCall, integration
from hub.client.integration import Invocation, guarded
from hub.integrations._messages import prompt

_UNSUPPORTED = f"openai-agents {sdk_version} is not supported (0.28 is)"
try:
    from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
except ImportError as missing:
    raise ImportError(f"Livehub cannot report runs: {_UNSUPPORTED}") from missing

__all__ = ["install"]

# Whether each kind of streamed text is thinking.
_DELTAS = {
    "response.output_text.delta": False,
    "response.refusal.delta": False,
    "response.reasoning_text.delta": True,
    "response.reasoning_summary_text.delta": True,
}
# With tracing off, the SDK's stock reply to the model is the only sign that a tool has raised.
_FAILURE_REPLIES = ("An error occurred while running the tool", "An error occurred while parsing")

_RUNTIME = "openai-agents"
# Open tool calls by the `id` of their span. The SDK makes one current even with tracing off.
_calls_by_span: dict[int, tuple[object, ToolCall]] = {}


def install(client: Client | None = None) -> None:
    """Report every run in this process. A later call replaces an earlier one."""
    inner = get_default_agent_runner()
    if isinstance(inner, _ReportingRunner):
        inner = inner.inner
    set_default_agent_runner(_ReportingRunner(inner, client))


def _current_call() -> ToolCall | None:
    found = _calls_by_span.get(id(get_current_span()))
    return found[1] if found else None


integration.add_context_finder(_current_call)


def _setting(options: Mapping[str, Any], name: str) -> Any:
    config = options.get("run_config")
    return config.get(name) if isinstance(config, dict) else getattr(config, name, None)


class _Report:
    """One call of the runner. It adds its `on_…` methods to the hooks in `options`."""

    def __init__(
        self, client: Client | None, agent: Any, input: Any, options: dict[str, Any]
    ) -> None:
        self._agent = agent.name
        self._model_override = _setting(options, "model")
        self._nested = _current_call() is not None
        self._session = (
            _setting(options, "group_id")
            or getattr(options.get("session"), "session_id", None)
            or options.get("conversation_id")
            or getattr(get_current_trace(), "group_id", None)
        )
        resumes = None
        if isinstance(input, RunState) and not self._nested:
            resumes = integration.take_paused_run(_RUNTIME, self._key(input.get_interruptions()))
            resumes = resumes or (integration.ANY_WAITING if self._session else None)
        self.invocation = Invocation(
            client,
            agent.name,
            runtime=_RUNTIME,
            session_id=self._session,
            prompt=prompt(input),
            resumes=resumes,
        )
        # Each open call and its span's `id`, by context and tool: not all tools have call ids.
        self._tools: dict[object, tuple[ToolCall, int]] = {}
        options["hooks"] = _hooks(self, options.get("hooks"))

    def _key(self, interruptions: Any) -> Hashable:
        return self._agent, self._session, *sorted(str(item.call_id) for item in interruptions)

    @guarded
    def on_llm_start(self, context: Any, agent: Any, *_: Any) -> None:
        model = self._model_override or agent.model
        name = model if isinstance(model, str) else getattr(model, "model", None)
        self.invocation.start_model_call(name if isinstance(name, str) else None)

    @guarded
    def on_stream_event(self, event: Any) -> None:
        data = getattr(event, "data", None)
        thinking = _DELTAS.get(getattr(data, "type", ""))
        if thinking is not None and data is not None and (call := self.invocation.model_call):
            call.token(data.delta, thinking=thinking)

    @guarded
    def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        if (call := self.invocation.model_call) is None:
            return
        with call:
            texts = (ItemHelpers.extract_text(item) for item in response.output)
            call.output = "".join(filter(None, texts)) or None
            usage = response.usage
            call.usage(
                input=usage.input_tokens,
                output=usage.output_tokens,
                cache_read=usage.input_tokens_details.cached_tokens,
                cache_write=getattr(usage.input_tokens_details, "cache_write_tokens", None),
                thinking=usage.output_tokens_details.reasoning_tokens,
            )

    @guarded
    def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        call_id = getattr(context, "tool_call_id", None)
        args = integration.parse_arguments(getattr(context, "tool_arguments", None))
        call = self.invocation.run.tool_call(tool.name, args, id=call_id)
        span = get_current_span()
        self._tools[id(context), id(tool)] = call, id(span)
        if span is not None and span.span_data.type == "function":
            _calls_by_span[id(span)] = span, call

    @guarded
    def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        span = get_current_span()
        error = None
        if span is not None and span.span_data.type == "function" and span.error:
            error = str((span.error.get("data") or {}).get("error") or span.error["message"])
        elif isinstance(result, str) and result.startswith(_FAILURE_REPLIES):
            error = result
        if found := self._tools.pop((id(context), id(tool)), None):
            call, span_id = found
            _calls_by_span.pop(span_id, None)
            call.result = result
            call.end(error)
        elif call_id := getattr(context, "tool_call_id", None):
            self.invocation.end_suspended_call(call_id, result, error)

    @guarded
    def end(
        self, result: RunResult | RunResultStreaming | None, error: BaseException | None
    ) -> None:
        calls = [call for call, _ in self._tools.values()]
        for _, span_id in self._tools.values():
            _calls_by_span.pop(span_id, None)
        if error is not None or result is None:
            # Among several, nothing says which one raised. The hub marks them interrupted.
            if len(calls) == 1 or integration.is_cancellation(error):
                for call in calls:
                    call.end(error)
            self.invocation.end(error)
        elif not result.interruptions:
            self.invocation.finish(result.final_output)
        elif self._nested:
            # The calling agent's run does the waiting.
            self.invocation.run.outcome = "paused"
            self.invocation.end()
        else:
            reason = f"approve {', '.join(str(item.name) for item in result.interruptions)}"
            for call in calls:
                call.suspend(reason)
            self.invocation.pause(reason, key=self._key(result.interruptions))


def _hooks(report: _Report, theirs: Any) -> Any:
    """Hooks that tell the report, and then the caller's own hooks."""
    if theirs is not None and not isinstance(theirs, RunHooksBase):
        return theirs  # The SDK explains what is wrong with them.

    async def both(name: str, /, *args: Any, **kwargs: Any) -> None:
        if ours := getattr(report, name, None):
            ours(*args, **kwargs)
        if theirs is not None:
            await getattr(theirs, name)(*args, **kwargs)

    hooks = RunHooks[Any]()
    for name in dir(RunHooksBase):
        if name.startswith("on_"):
            setattr(hooks, name, functools.partial(both, name))
    return hooks


@guarded
def _follow(result: RunResultStreaming, report: _Report) -> None:
    def finished(task: asyncio.Task[Any]) -> None:
        error = result.run_loop_exception
        report.end(result, error or (asyncio.CancelledError() if task.cancelled() else None))

    assert result.run_loop_task is not None
    result.run_loop_task.add_done_callback(finished)

    # Tokens are taken as they are queued. The caller may read them late, or never.
    queue = getattr(result, "_event_queue", None)
    if not isinstance(queue, asyncio.Queue):
        raise RuntimeError(f"Livehub cannot report tokens: {_UNSUPPORTED}")
    put = queue.put_nowait

    def put_and_report(item: Any) -> None:
        put(item)
        report.on_stream_event(item)

    queue.put_nowait = put_and_report  # type: ignore[method-assign]


_begin = guarded(_Report)


class _ReportingRunner(AgentRunner):
    """The inherited `run_sync` goes through `run`."""

    def __init__(self, inner: AgentRunner, client: Client | None) -> None:
        self.inner = inner
        self._client = client

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> RunResult:
        report = _begin(self._client, starting_agent, input, options)
        if report is None:
            return await self.inner.run(starting_agent, input, **options)
        with report.invocation:
            try:
                result = await self.inner.run(starting_agent, input, **options)
            except BaseException as error:
                report.end(None, error)
                raise
            report.end(result, None)
            return result

    def run_streamed(self, starting_agent: Any, input: Any, **options: Any) -> RunResultStreaming:
        report = _begin(self._client, starting_agent, input, options)
        if report is None:
            return self.inner.run_streamed(starting_agent, input, **options)
        # The SDK's task copies the context here, and the caller's own is left as it was.
        report.invocation.run.attach()
        try:
            result = self.inner.run_streamed(starting_agent, input, **options)
        except BaseException as error:
            report.end(None, error)
            raise
        finally:
            report.invocation.run.detach()
        _follow(result, report)
        return result
