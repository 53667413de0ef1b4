"""Turns the hooks of one call of the runner into a run."""

import asyncio
import inspect
from collections.abc import Hashable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool, RunResult, RunResultStreaming, RunState, get_current_span
from agents.items import ModelResponse, ToolApprovalItem
from agents.tracing import get_current_trace

from hub.client import Answer, Client, ToolCall, integration
from hub.client.integration import Invocation, guarded
from hub.integrations import _control as control
from hub.integrations import _frameworks as frameworks
from hub.integrations._durable import with_refusal
from hub.integrations._messages import prompt
from hub.integrations.openai_agents import _models as models
from hub.integrations.openai_agents._resume import (
    approve_edited,
    as_shown,
    find_tool,
    held_call,
    wait_id,
)

_RUNTIME = "openai-agents"
# With tracing off, the SDK's stock reply to the model is the only sign that a tool has raised.
_FAILURE_REPLIES = ("An error occurred while running the tool", "An error occurred while parsing")
_NOT_SHOWN = Answer(False, "a block makes it need approval, but its arguments cannot be shown")

# Open tool calls by the `id` of their span. The SDK makes one current even with tracing off.
calls_by_span: dict[int, tuple[object, ToolCall]] = {}


def current_call() -> ToolCall | None:
    found = calls_by_span.get(id(get_current_span()))
    return found[1] if found else None


integration.add_context_finder(current_call)


def in_guardrail() -> bool:
    """A guardrail may ask a model of its own while the agent's model is answering."""
    span = get_current_span()
    return span is not None and span.span_data.type == "guardrail"


@dataclass
class _OpenCall:
    call: ToolCall
    span_id: int
    # Whether it shows the arguments that the tool will get, and not the model's.
    exact: bool
    # Whether it has begun, and is a plain function, which the SDK runs in a thread.
    blocking: bool = False
    approved: bool = False


class Report:
    """Its `on_…` methods are named after the SDK's hooks."""

    def __init__(
        self,
        client: Client | None,
        agent: Any,
        input: Any,
        options: Mapping[str, Any],
        *,
        durable: bool,
    ) -> None:
        self._durable = durable
        self._client, self._agent = client, agent.name
        self._config = options.get("run_config")
        self._nested = current_call() is not None
        self._session = (
            self._setting("group_id")
            or getattr(options.get("session"), "session_id", None)
            or options.get("conversation_id")
            or getattr(get_current_trace(), "group_id", None)
        )
        self._tools: dict[tuple[int, int], _OpenCall] = {}
        # The model's calls by id, until each starts. One that is refused fires no hook.
        self._requested: dict[str, Mapping[str, Any]] = {}
        self.stream: frameworks.Stream | None = None
        self._agent_ended = False
        resumes = None
        if isinstance(input, RunState):
            held = input.get_interruptions()
            self._requested = {call["id"]: call for call in map(held_call, held)}
            if not self._nested:
                resumes = integration.take_paused_run(_RUNTIME, self._key(held))
                resumes = resumes or (integration.ANY_WAITING if self._session else None)
        metadata = {
            "user_id": getattr(options.get("context"), "user_id", None),
            **(agent.model_settings.metadata or {}),
            **(getattr(get_current_trace(), "metadata", None) or {}),
            **(self._setting("trace_metadata") or {}),
        }
        self.invocation = Invocation(
            client,
            agent.name,
            runtime=_RUNTIME,
            labels=frameworks.labels(client, metadata),
            session_id=self._session,
            prompt=prompt(input),
            resumes=resumes,
            controls=("cancel", "pause"),
            enforces=integration.ABILITIES,
        )
        # What a person has replaced in the calls that this run goes on with, by their ids.
        self.edits = approve_edited(input) if isinstance(input, RunState) else {}

    def _setting(self, name: str) -> Any:
        config = self._config
        return config.get(name) if isinstance(config, dict) else getattr(config, name, None)

    def _key(self, interruptions: Any) -> Hashable:
        return self._agent, self._session, *sorted(str(item.call_id) for item in interruptions)

    @guarded
    def on_llm_start(self, context: Any, agent: Any, system: str | None, items: list[Any]) -> None:
        self._report_refused(reversed(items))
        name, provider = models.name_and_provider(self._setting("model") or agent.model)
        overrides = self._setting("model_settings")
        call = self.invocation.start_model_call(
            name,
            provider=provider,
            input=lambda: models.model_input(agent, system, items, overrides),
            is_other=in_guardrail,
        )
        self.stream = frameworks.Stream(call)
        integration.limit_enforcement(self._client, except_tools=models.hosted_tools(agent))

    async def admit_model_call(self) -> None:
        if self.invocation.model_call is not None:
            async with control.framework_cancels(self.invocation):
                await control.require_async(self.invocation.model_call)

    async def admit_tool_call(self, context: Any, agent: Any, tool: Any) -> None:
        """A refusal here ends the run. A function tool has met its block before, in a guardrail."""
        opened = self._tools.get(_call_key(context, tool))
        block = integration.blocking(self.invocation.run, tool=tool.name)
        if opened is None or block is None or (block.effect == "ask" and opened.approved):
            return
        answer = Answer(False, block.comment) if block.effect != "ask" else _NOT_SHOWN
        opened.call.deny(answer.text)
        raise integration.refusal(opened.call, answer)

    def is_approved(self, context: Any, tool: Any) -> bool:
        opened = self._tools.get(_call_key(context, tool))
        return opened is not None and opened.approved

    @guarded
    def on_stream_event(self, event: Any) -> None:
        if self.stream is not None and getattr(event, "type", "") == "raw_response_event":
            models.read_event(self.stream, event.data)

    @guarded
    def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        if (call := self.invocation.model_call) is not None:
            models.fill_in(call, response, self.stream.billed if self.stream else {})
            self.invocation.end_model_call()
        handoffs = models.handoff_names(agent)
        calls = models.function_calls(response)
        self._requested = {call["id"]: call for call in calls if call["name"] not in handoffs}

    @guarded
    def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        args = integration.parse_arguments(getattr(context, "tool_arguments", None))
        opened = self._open_tool(context, tool, args, exact=False)
        function = getattr(tool, "__wrapped__", None)
        opened.blocking = inspect.isroutine(function) and not inspect.iscoroutinefunction(function)

    def _open_tool(self, context: Any, tool: Any, args: Any, *, exact: bool) -> _OpenCall:
        """Open the call, unless the wait for its approval has opened it."""
        if opened := self._tools.get(_call_key(context, tool)):
            if exact and not opened.exact:
                opened.call.begin(args, exact=True)
                opened.exact = True
            return opened
        call_id = getattr(context, "tool_call_id", None)
        self._requested.pop(call_id or "", None)
        call = self.invocation.run.tool_call(tool.name, args, id=call_id, exact=exact)
        span = get_current_span()
        self._tools[_call_key(context, tool)] = opened = _OpenCall(call, id(span), exact)
        if span is not None and span.span_data.type == "function":
            calls_by_span[id(span)] = span, call
        return opened

    @guarded
    def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        span = get_current_span()
        error = None
        if span is not None and span.span_data.type == "function" and span.error:
            error = str((span.error.get("data") or {}).get("error") or span.error["message"])
        elif isinstance(result, str) and result.startswith(_FAILURE_REPLIES):
            error = result
        if found := self._tools.pop(_call_key(context, tool), None):
            calls_by_span.pop(found.span_id, None)
            found.call.result = result
            found.call.end(error)
        elif call_id := getattr(context, "tool_call_id", None):
            self.invocation.end_suspended_call(call_id, result, error)

    async def ask_approval(
        self, guard: control.Guard, context: Any, tool: Any, args: Any, edit: control.Edit | None
    ) -> Answer:
        run = self.invocation.run
        async with control.framework_cancels(self.invocation):
            await run.checkpoint_async()
            opened = self._open_tool(context, tool, args, exact=True)
            answer = await guard.admit_async(opened.call, asks=True, edit=edit)
        opened.approved = bool(answer)
        if not answer:
            self.on_tool_end(context, None, tool, None)
        return answer

    def on_agent_end(self, *_: Any) -> None:
        self._agent_ended = True

    @guarded
    def _report_refused(self, items_newest_first: Iterable[Any]) -> None:
        """A call that has a result and never started was refused, by a person or a guardrail."""
        if not self._requested:
            return
        for item in items_newest_first:
            is_result = isinstance(item, Mapping) and item.get("type") == "function_call_output"
            if is_result and item["call_id"] in self._requested:
                asked = self._requested.pop(item["call_id"])
                call = self.invocation.run.tool_call(asked["name"], asked["args"], id=asked["id"])
                call.result = reply = str(item.get("output"))
                if reply.startswith((*_FAILURE_REPLIES, f"Tool '{asked['name']}' not found")):
                    call.end(reply)
                else:
                    call.deny(reply)

    @guarded
    def end(
        self, result: RunResult | RunResultStreaming | None, error: BaseException | None
    ) -> None:
        calls = list(self._tools.values())
        for each in calls:
            calls_by_span.pop(each.span_id, None)
        if result is not None:
            self._report_refused(item.raw_item for item in reversed(result.new_items))
            answered = self._agent_ended or result.final_output is not None
            if error is None and not answered and not result.interruptions:
                # `cancel("after_turn")` ends a run with neither an answer nor an error.
                error = asyncio.CancelledError()
        if error is not None or result is None:
            self._fail(calls, error)
        elif not result.interruptions:
            self.invocation.finish(result.final_output)
        elif self._nested:
            # The calling agent's run does the waiting.
            self.invocation.run.outcome = "paused"
            self.invocation.end()
        else:
            self._pause(result.interruptions, [each.call for each in calls])

    def _fail(self, open_calls: list[_OpenCall], error: BaseException | None) -> None:
        cancelled = integration.is_cancellation(error)
        for each in open_calls:
            if cancelled and each.blocking:
                each.call.abandon()
            # Among several, nothing says which one raised. The hub marks them interrupted.
            elif cancelled or len(open_calls) == 1:
                each.call.end(error)
        if self.stream is not None and error is not None:
            self.stream.on_error(error)
        self.invocation.end(error)

    def _pause(self, held: list[ToolApprovalItem], open_calls: list[ToolCall]) -> None:
        run, durable, others = self.invocation.run, self._durable, []
        for item in held:
            asked, id = held_call(item), wait_id(item)
            name, args = asked["name"], as_shown(item) if durable else asked["args"]
            if self._requested.get(asked["id"]) == asked:
                call = run.tool_call(name, args, id=asked["id"], pending=True, exact=durable)
                editable = find_tool(item) is not None and isinstance(args, dict)
                reason = with_refusal(f"approve {name}", id)
                call.suspend(reason, ask="approval", durable=durable, editable=editable, id=id)
            elif durable:
                # A sub-agent's call, or a hosted one. Only the reason can show its arguments.
                reason = f"approve {name} {integration.preview(args, whole=True)}"
                run.ask_later(with_refusal(reason, id), id=id, call=(name, args))
            else:
                others.append(f"{name} {integration.preview(args)}")
        rest = f"approve {', '.join(others)}" if others else None
        for call in open_calls:
            call.suspend(rest or "its sub-agent waits for approval")
        self.invocation.pause(None if open_calls else rest, key=self._key(held))


# The report of the innermost run that this code is in.
current_report = ContextVar[Report | None]("hub.openai_agents.report", default=None)


def _call_key(context: Any, tool: Any) -> tuple[int, int]:
    """Not all tools have call ids. A function tool's call has a context of its own."""
    return id(context), 0 if isinstance(tool, FunctionTool) else id(tool)
