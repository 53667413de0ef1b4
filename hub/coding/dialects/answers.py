"""Answers from the hub to a call's wait.

A run offers `answer` only while a hook is holding one of its waits open. The terminal may answer
in the same moment as the hub, and no program says which it took. So a command is settled by what
then becomes of the call, and never merely because the hook was given it.
"""

from hub.coding.dialects.output import Output
from hub.coding.dialects.state import Answer, Call, digest
from hub.wire import events as ev

_OVERRULED = "the program took another answer first"


class Answers:
    def __init__(self, out: Output) -> None:
        self._out = out

    def offer(self, call: Call) -> None:
        call.held = True
        self._tell_if_answerable(call)
        self._out.emit(ev.RunStart, call.run_id, ev.RunStartPayload(controls=["answer"]))

    def withdraw(self, call: Call) -> None:
        if not call.held:
            return
        call.held = False
        self._tell_if_answerable(call)
        if not any(c.held for c in self._out.session.calls if c.run_id == call.run_id):
            self._out.emit(ev.RunStart, call.run_id, ev.RunStartPayload(controls=[]))

    def _tell_if_answerable(self, call: Call) -> None:
        """A run may have several waits, of which a hook holds only some."""
        if call.waiting:
            payload = ev.WaitPayload(call.id, wait_id=call.wait_id, answerable=call.held)
            self._out.emit(ev.WaitStart, call.run_id, payload)

    def expect(self, call: Call, command_id: str, action: str, text: str | None) -> None:
        call.answer = Answer(command_id, action, digest(text) if action == "answer" else None)

    def settle(self, call: Call, action: str, text: str | None = None) -> None:
        """`action` and `text` are those of the command that would explain what has happened."""
        if sent := call.answer:
            call.answer = None
            if sent.action == action and sent.text_digest in (None, digest(text)):
                result = ev.CommandResultPayload(sent.command_id, "applied")
                self._out.emit(ev.CommandResult, call.run_id, result)
            else:
                self.refuse(call, sent.command_id, _OVERRULED)

    def refuse(self, call: Call, command_id: str, reason: str) -> None:
        result = ev.CommandResultPayload(command_id, "refused", reason)
        self._out.emit(ev.CommandResult, call.run_id, result)
