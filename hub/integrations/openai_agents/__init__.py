"""The OpenAI Agents SDK: call `install()`, and every `Runner` call is reported.

It wraps the SDK's runner, because tracing sees neither prompts, tokens nor approvals, and is often
turned off. Three things that it uses are not stable in the SDK. Without the runner hook or the
executor of function tools, importing this module fails. Without the stream's private queue, it
warns once and reports no tokens.
"""

import asyncio
import functools
from typing import Any

from agents import RunHooks, RunResult, RunResultStreaming
from agents import __version__ as sdk_version
from agents.lifecycle import RunHooksBase

from hub.client import Client
from hub.client.integration import guarded
from hub.integrations import _control as control
from hub.integrations.mcp import mark_failures
from hub.integrations.openai_agents._answers import watch_answers
from hub.integrations.openai_agents._report import Report, current_report
from hub.integrations.openai_agents._resume import apply_answers
from hub.integrations.openai_agents._tools import controlled, guard_blocked_tools

_UNSUPPORTED = f"openai-agents {sdk_version} is not supported (0.28 is)"
try:
    from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
except ImportError as missing:
    raise ImportError(f"Livehub cannot report runs: {_UNSUPPORTED}") from missing

__all__ = ["apply_answers", "controlled", "install"]


def install(client: Client | None = None, *, durable: bool = False) -> None:
    """Report every run in this process. A later call replaces an earlier one.

    With `durable`, the hub takes the answers to `needs_approval`, and a worker passes them to
    `apply_answers`.
    """
    watch_answers()
    mark_failures()
    guard_blocked_tools()
    inner = get_default_agent_runner()
    if isinstance(inner, _ReportingRunner):
        inner = inner.inner
    set_default_agent_runner(_ReportingRunner(inner, client, durable))


def _hooks(report: Report, theirs: Any) -> Any:
    """Hooks that tell the report, and then the caller's own hooks."""
    if theirs is not None and not isinstance(theirs, RunHooksBase):
        return theirs  # The SDK explains what is wrong with them.

    async def both(name: str, /, *args: Any, **kwargs: Any) -> None:
        if name in ("on_llm_start", "on_tool_start"):
            await control.checkpoint(report.invocation)
        if ours := getattr(report, name, None):
            ours(*args, **kwargs)
        if name == "on_llm_start":
            await report.admit_model_call()
        elif name == "on_tool_start":
            await report.admit_tool_call(*args, **kwargs)
        if theirs is not None:
            await getattr(theirs, name)(*args, **kwargs)

    hooks = RunHooks[Any]()
    for name in dir(RunHooksBase):
        if name.startswith("on_"):
            setattr(hooks, name, functools.partial(both, name))
    return hooks


@guarded
def _follow(result: RunResultStreaming, report: Report) -> None:
    def finished(task: asyncio.Task[Any]) -> None:
        error = result.run_loop_exception
        report.end(result, error or (asyncio.CancelledError() if task.cancelled() else None))

    assert result.run_loop_task is not None
    result.run_loop_task.add_done_callback(finished)
    loop = result.run_loop_task.get_loop()
    report.invocation.on_cancel = lambda: loop.call_soon_threadsafe(result.cancel)

    # Tokens are taken as they are queued. The caller may read them late, or never.
    queue = getattr(result, "_event_queue", None)
    if not isinstance(queue, asyncio.Queue):
        raise RuntimeError(f"Livehub cannot report tokens: {_UNSUPPORTED}")
    put = queue.put_nowait

    def put_and_report(item: Any) -> None:
        put(item)
        report.on_stream_event(item)

    queue.put_nowait = put_and_report  # type: ignore[method-assign]


@guarded
def _begin(
    client: Client | None, durable: bool, agent: Any, input: Any, options: dict[str, Any]
) -> Report:
    report = Report(client, agent, input, options, durable=durable)
    options["hooks"] = _hooks(report, options.get("hooks"))
    return report


class _ReportingRunner(AgentRunner):
    """The inherited `run_sync` goes through `run`."""

    def __init__(self, inner: AgentRunner, client: Client | None, durable: bool) -> None:
        self.inner = inner
        self._client, self._durable = client, durable

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> RunResult:
        report = _begin(self._client, self._durable, starting_agent, input, options)
        if report is None:
            return await self.inner.run(starting_agent, input, **options)
        with report.invocation:
            outer = current_report.set(report)
            try:
                result = await self.inner.run(starting_agent, input, **options)
            except BaseException as error:
                report.end(None, error)
                raise
            finally:
                current_report.reset(outer)
            report.end(result, None)
            return result

    def run_streamed(self, starting_agent: Any, input: Any, **options: Any) -> RunResultStreaming:
        report = _begin(self._client, self._durable, starting_agent, input, options)
        if report is None:
            return self.inner.run_streamed(starting_agent, input, **options)
        # The SDK's task copies the context here, and the caller's own is left as it was.
        report.invocation.run.attach()
        outer = current_report.set(report)
        try:
            result = self.inner.run_streamed(starting_agent, input, **options)
        except BaseException as error:
            report.end(None, error)
            raise
        finally:
            current_report.reset(outer)
            report.invocation.run.detach()
        _follow(result, report)
        return result
