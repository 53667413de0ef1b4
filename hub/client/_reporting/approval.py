"""Makes a yes count only for what was shown.

A yes is void if the call's arguments are no longer what they were when the question was asked. If
they had to be cut, the hub takes no yes at all.
"""

from hub.client._control.run_control import RunControl
from hub.client._encoding.arguments import Arguments
from hub.client._encoding.events import as_id, to_json
from hub.client._reporting.ask import Answer
from hub.client._reporting.boundaries import enclosing
from hub.client._reporting.calls import ToolCall

_CHANGED = Answer(False, "its arguments changed while it waited for approval")


class Approval:
    """One request for approval. Ask with its `reason`."""

    def __init__(self, control: RunControl | None, reason: str, tool_call_id: str | None) -> None:
        self.reason = reason
        self._arguments: Arguments | None = None
        if control is None:
            return
        self._arguments = arguments = _arguments_of_call(control, tool_call_id)
        if arguments is not None and arguments.refresh():
            now = to_json(arguments.shown).decode()
            self.reason = (
                f"{reason}\nIts arguments have changed since it started, and are now {now}"
            )

    def confirm(self, answer: Answer) -> Answer:
        """Call it last, when nothing can hold the call any more."""
        if answer and self._arguments is not None and self._arguments.refresh():
            return _CHANGED
        return answer


def _arguments_of_call(control: RunControl, tool_call_id: str | None) -> Arguments | None:
    call: object = None
    if tool_call_id is not None:
        call = control._context.open_tools.get(as_id(tool_call_id) or "")
    elif control.automatic:
        # In a framework's run, a question that names no call comes from a tool that is running.
        call = enclosing()
    if isinstance(call, ToolCall) and call._context is control._context:
        return call._arguments
    return None
