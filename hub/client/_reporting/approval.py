"""Makes a yes count only for what was shown, and only while no block denies the call.

A yes is void if the call's arguments are no longer what they were when the question was asked. If
they had to be cut, the hub takes no yes at all.
"""

from dataclasses import dataclass

from hub.client._control.run_control import RunControl
from hub.client._encoding.events import as_id, to_json
from hub.client._reporting.ask import Answer
from hub.client._reporting.boundaries import Call, enclosing
from hub.client._reporting.calls import ToolCall
from hub.wire.blocks import HeldBlock

_CHANGED = Answer(False, "its arguments changed while it waited for approval")


class Approval:
    """One request for approval, of a call or of nothing in particular. Ask with its `reason`."""

    def __init__(self, call: Call | None, reason: str) -> None:
        self.reason = reason
        self._call = call
        self._arguments = arguments = call._arguments if isinstance(call, ToolCall) else None
        if arguments is not None and arguments.refresh():
            now = to_json(arguments.shown).decode()
            self.reason = (
                f"{reason}\nIts arguments have changed since it started, and are now {now}"
            )

    def confirm(self, answer: Answer) -> Answer:
        """Call it last, when nothing can hold the call any more."""
        if not answer:
            return answer
        if self._arguments is not None and self._arguments.refresh():
            return _CHANGED
        block = None if self._call is None else self._call._block()
        return answer if block is None or block.effect == "ask" else blocked(block)


@dataclass(frozen=True)
class Blocked(Answer):
    """A no that came from a block, and not from a person."""

    comment: str = ""


def blocked(block: HeldBlock) -> Answer:
    return Blocked(False, block.comment or "a block is in force", block.comment)


def call_asked_about(control: RunControl | None, tool_call_id: str | None) -> ToolCall | None:
    if control is None:
        return None
    call: object = None
    if tool_call_id is not None:
        call = control._context.open_tools.get(as_id(tool_call_id) or "")
    elif control.automatic:
        # In a framework's run, a question that names no call comes from a tool that is running.
        call = enclosing()
    return call if isinstance(call, ToolCall) and call._context is control._context else None
