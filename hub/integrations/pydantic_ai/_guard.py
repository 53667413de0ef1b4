"""What guarding a call needs to know of pydantic-ai's tools and outputs."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturn
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, WrapperToolset

from hub.client import Answer, ToolCall
from hub.client.integration import fingerprint
from hub.integrations import _control as control
from hub.integrations import _edits as edits

_CHANGED = Answer(False, "a later capability changed it, so list Livehub last")


@dataclass
class GuardedCall:
    """A call between its opening and its approval. Other capabilities may change it meanwhile."""

    guard: control.Guard
    # None in a run that is not reported.
    reported: ToolCall | None
    # The fingerprint of the arguments that were let through.
    cleared: bytes | None = None
    # What the person who approved it has replaced.
    changes: edits.Changes = dataclasses.field(default_factory=dict)


# The calls that this code is inside, outermost first.
_open_calls = ContextVar[tuple[GuardedCall, ...]]("hub.pydantic_ai.guarded", default=())


@contextmanager
def opened(guard: control.Guard, reported: ToolCall | None) -> Iterator[GuardedCall]:
    call = GuardedCall(guard, reported)
    token = _open_calls.set((*_open_calls.get(), call))
    try:
        yield call
    finally:
        _open_calls.reset(token)


def open_call(guard: control.Guard) -> GuardedCall | None:
    return next((call for call in reversed(_open_calls.get()) if call.guard is guard), None)


class Edit:
    """Validates a person's changes to one call. `args` are what its tool is to get."""

    def __init__(self, ctx: RunContext[Any], call: ToolCallPart, args: dict[str, Any]) -> None:
        self._ctx, self._call, self._unedited = ctx, call, args
        self.args = args

    async def __call__(self, changes: edits.Changes) -> dict[str, Any]:
        sent = self._call.args_as_dict()
        with edits.validating():
            before, after = await self._validate(sent), await self._validate({**sent, **changes})
        edits.check_kept(changes, after)
        # An earlier capability may have changed the others, and that stands.
        differing = {
            name: value
            for name, value in after.items()
            if name in changes or fingerprint(value) != fingerprint(before.get(name))
        }
        self.args = {**self._unedited, **differing}
        return self.args

    async def _validate(self, sent: dict[str, Any]) -> dict[str, Any]:
        assert self._ctx.tool_manager is not None
        validated = await self._ctx.tool_manager.validate_tool_call(
            dataclasses.replace(self._call, args=sent), wrap_validation_errors=False
        )
        if validated.deferral is not None or validated.validated_args is None:
            raise ValueError("with these arguments the application must approve the call")
        return validated.validated_args


def with_notice(result: Any, changes: edits.Changes) -> Any:
    """The tool's result, with a word to the model about any arguments that were replaced."""
    if not changes:
        return result
    if not isinstance(result, ToolReturn):
        return ToolReturn(result, content=edits.notice(changes))
    content = [result.content] if isinstance(result.content, str) else result.content or ()
    return dataclasses.replace(result, content=[edits.notice(changes), *content])


@dataclass
class CheckingToolset(WrapperToolset[Any]):
    """Comes after every capability's hooks, and refuses what one of them has changed."""

    guard: control.Guard

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any
    ) -> Any:
        call = open_call(self.guard)
        if self.guard.covers(name):
            is_cleared = call is not None and call.cleared == fingerprint([name, tool_args])
            no = self.guard.block_denial(name)
            if no is None and not is_cleared and await self.guard.asks_async(name, tool_args):
                no = _CHANGED
            if no is not None:
                if call is not None and call.reported is not None:
                    call.reported.deny(no.text)
                raise ToolFailed(control.denial(no))
        return await super().call_tool(name, tool_args, ctx, tool)


def fixed_names(toolset: AbstractToolset[Any]) -> set[str] | None:
    """The names of a toolset's functions, or None if it may gain others, as an MCP server may."""
    leaves: list[AbstractToolset[Any]] = []
    toolset.apply(leaves.append)
    functions = [leaf for leaf in leaves if isinstance(leaf, FunctionToolset)]
    if len(functions) < len(leaves):
        return None
    return {name for leaf in functions for name in leaf.tools}


def check_names(
    guard: control.Guard, request: ModelRequestParameters, fixed: set[str] | None
) -> None:
    tools = [*request.function_tools, *request.output_tools]
    offered = {tool.name for tool in tools if tool.kind != "external"}
    if request.output_object is not None and request.output_object.name:
        offered.add(request.output_object.name)
    elsewhere = {tool.name for tool in tools if tool.kind == "external"}
    elsewhere.update(name for tool in request.native_tools for name in (tool.kind, tool.unique_id))
    # A function that is hidden for now may be offered later, perhaps with a prefix.
    hidden = {name for name in guard.names for own in fixed or () if name.endswith(f"_{own}")}
    hidden |= {name for name in fixed or () if not any(each.endswith(name) for each in offered)}
    is_complete = fixed is not None and not request.deferred_capabilities
    guard.check_names(offered | hidden, elsewhere, is_complete=is_complete)


def run_elsewhere(request: ModelRequestParameters) -> list[str]:
    """The tools that the provider or the application runs. An MCP server's unknown ones are `*`."""
    native = ["*" if tool.kind == "mcp_server" else tool.kind for tool in request.native_tools]
    return native + [tool.name for tool in request.function_tools if tool.kind == "external"]


def output_name(guard: control.Guard, context: OutputContext) -> str | None:
    """The name under which an output is guarded, if it is: its tool's, or its function's."""
    tool_name = context.tool_def.name if context.tool_def else None
    type_name = context.object_def.name if context.object_def else None
    names = (tool_name, context.function_name, type_name)
    known = [name for name in names if isinstance(name, str)]
    if named := [name for name in known if name in guard.names]:
        return named[0]
    # An `approve` function or a block judges what runs, and not an answer that is only data.
    return next(filter(guard.covers, known or ["output"]), None) if context.has_function else None


def output_args(context: OutputContext, output: Any) -> Any:
    """pydantic-ai gives a function's only argument bare. This names it, as for any other tool."""
    if isinstance(output, BaseModel):
        return dict(output)
    if dataclasses.is_dataclass(output):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    if isinstance(output, dict):
        return output
    schema = context.object_def.json_schema if context.object_def else {}
    return {next(iter(schema.get("properties", ())), "output"): output}
