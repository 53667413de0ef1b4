"""Validates a tool's arguments ahead of its call, and has the tool run with that very result.

LangChain validates inside the tool, after every middleware. Validating twice would not do, since a
default factory or a validator may give another value each time. So `BaseTool._parse_input` is
wrapped: inside `Validated.enforced()` it gives the earlier result. If another middleware has
changed the call since, the guard judges it again, and refuses it if it needs approval.
"""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from hub.client import Answer, Denied
from hub.client.integration import fingerprint
from hub.integrations import _edits as edits
from hub.integrations._control import Guard
from hub.integrations.langchain._arguments import injected, received, without_injected
from hub.integrations.langchain._chains import parent_in_context

_CHANGED = "a later middleware changed it, so list LivehubMiddleware last"

# The calls that middlewares around this code have let through, outermost first.
_enforced = ContextVar[tuple["Validated", ...]]("hub.langchain.enforced", default=())
_validating = ContextVar["Validated | None"]("hub.langchain.validating", default=None)


class ChangedCallError(Denied):
    """What was about to run is not what the guard had let through."""


class Validated:
    """One call. `args` are what its tool will get, without what the graph injects."""

    def __init__(self, guard: Guard, request: ToolCallRequest) -> None:
        """Raises what the tool's own validation raises."""
        asked, tool = request.tool_call, request.tool
        self.request = request
        # What a person has replaced in this call, and the last edit of it that was valid.
        self.changes: edits.Changes = {}
        self._edited: Validated | None = None
        self._guard, self._tool, self._name, self._id = guard, tool, asked["name"], asked["id"]
        self._node = parent_in_context()
        self._input: bytes | None = None
        self._parsed: Any = None
        self._injected: dict[str, Any] = {}
        # Fingerprints of `args` and of the parsed input, from when the call was let through.
        self._cleared: bytes | None = None
        self._cleared_parse: bytes | None = None
        # A tool that the node does not know is one that a later middleware supplies, if any does.
        self.args: Any = asked["args"]
        is_covered = guard.covers(self._name)
        if guard.is_on:
            _wrap_parse_input()
        if tool is not None and is_covered:
            # A validator may change its input in place.
            call: Any = {**asked, "args": copy.deepcopy(asked["args"])}
            given = ToolNode([tool])._inject_tool_args(call, request.runtime, tool)["args"]  # noqa: SLF001
            token = _validating.set(self)
            try:
                args, kwargs = tool._to_args_and_kwargs(given, self._id)  # noqa: SLF001
            finally:
                _validating.reset(token)
            self.args = received(tool, args, kwargs)

    def edit(self, changes: edits.Changes) -> Any:
        """Validate the call with a person's changes, and give what its tool would then get."""
        asked = self.request.tool_call
        request = self.request.override(tool_call={**asked, "args": {**asked["args"], **changes}})
        with edits.validating():
            edited = Validated(self._guard, request)
        edits.check_kept(changes, edited.args)
        edited.changes, self._edited = changes, edited
        return edited.args

    def as_approved(self, answer: Answer) -> "Validated":
        return self._edited if answer.args and self._edited else self

    @contextmanager
    def enforced(self) -> Iterator[None]:
        if not self._guard.is_on:
            yield
            return
        self._cleared = fingerprint(self.args)
        self._cleared_parse = self._parse_fingerprint()
        token = _enforced.set((*_enforced.get(), self))
        try:
            yield
        finally:
            _enforced.reset(token)

    def is_in_force(self, call_id: str | None) -> bool:
        """Not for a tool that this one calls, nor for one that a middleware calls for itself."""
        return parent_in_context() == self._node and (call_id is not None or self._id is None)

    def record(self, tool: BaseTool, given: Any, parse: Any) -> Any:
        if tool is not self._tool:
            return parse()
        self._input = fingerprint(without_injected(tool, given))
        self._injected = injected(tool, given)
        self._parsed = parse()
        return copy.copy(self._parsed)

    def earlier_result(self, tool: BaseTool, given: Any) -> Any:
        """None if this is not the input that was validated."""
        if tool is not self._tool or self._input != fingerprint(without_injected(tool, given)):
            return None
        if not isinstance(self._parsed, dict):
            return self._parsed
        # A middleware may have given the tool another state or runtime.
        replaced = {
            name: value
            for name, value in injected(tool, given).items()
            if name in self._parsed and value is not self._injected.get(name)
        }
        return {**self._parsed, **replaced}

    def check(self, tool: BaseTool, parsed: Any) -> None:
        """Refuse a call that is no longer the one that was let through, if it needs approval."""
        if not (self._guard.covers(self._name) or self._guard.covers(tool.name)):
            return
        if tool is self._tool and self._cleared_parse == fingerprint(
            without_injected(tool, parsed)
        ):
            return
        args = received(tool, (), parsed) if isinstance(parsed, dict) else parsed
        is_same = tool.name == self._name and fingerprint(args) == self._cleared
        if not is_same and any(self._guard.asks(name, args) for name in {self._name, tool.name}):
            raise ChangedCallError(_CHANGED)

    def _parse_fingerprint(self) -> bytes | None:
        if self._tool is None or self._input is None:
            return None
        return fingerprint(without_injected(self._tool, self._parsed))


@functools.cache
def _wrap_parse_input() -> None:
    original = BaseTool._parse_input  # noqa: SLF001

    @functools.wraps(original)
    def parse_input(tool: BaseTool, tool_input: Any, tool_call_id: str | None) -> Any:
        parse = functools.partial(original, tool, tool_input, tool_call_id)
        calls = [call for call in _enforced.get() if call.is_in_force(tool_call_id)]

        def parse_once() -> Any:
            for call in reversed(calls):
                if (earlier := call.earlier_result(tool, tool_input)) is not None:
                    return earlier
            return parse()

        if (validating := _validating.get()) is not None:
            return validating.record(tool, tool_input, parse_once)
        parsed = parse_once()
        for call in calls:
            call.check(tool, parsed)
        return parsed

    BaseTool._parse_input = parse_input  # type: ignore[method-assign, assignment]  # noqa: SLF001
