"""A session's tool calls, and the waits for a person that belong to them."""

from typing import Any, Literal

from hub.coding.dialects.answers import Answers
from hub.coding.dialects.output import Output, new_id
from hub.coding.dialects.state import Call, digest
from hub.parsing.decode import as_object, objects_in, optional_text
from hub.wire import events as ev

APPROVED, DENIED = "approved", "denied"

_SUBJECT_FIELDS = ("command", "file_path", "filePath", "path", "url")


class ToolCalls:
    def __init__(self, out: Output) -> None:
        self._out, self._session = out, out.session
        self.answers = Answers(out)

    def find(self, call_id: str | None) -> Call | None:
        return next((call for call in self._session.calls if call.id == call_id), None)

    def has_ended(self, call_id: str | None) -> bool:
        return self._session.has_seen("ended", str(call_id))

    def is_new(self, call_id: str | None) -> bool:
        return not self.find(call_id) and not self.has_ended(call_id)

    def with_wait(self, wait_id: str | None) -> Call | None:
        return next((c for c in self._session.calls if c.waiting and c.wait_id == wait_id), None)

    def foreground(self, run_id: str | None) -> list[Call]:
        return [c for c in self._session.calls if c.run_id == run_id and not c.background]

    def background(self, run_id: str | None) -> list[Call]:
        return [c for c in self._session.calls if c.run_id == run_id and c.background]

    def with_command(self, command: Any) -> list[Call]:
        wanted = digest(command)
        return [call for call in self._session.calls if call.command_digest == wanted]

    def alike(self, run_id: str | None, name: str | None, args: Any) -> list[Call]:
        """For a payload with no id: the calls with its input, oldest first, else the tool's
        others, latest first. A program may add to the input that it asks about."""
        named = [call for call in self.foreground(run_id) if call.name == name]
        wanted, command = digest([name, args]), _command_digest(args)
        same = [call for call in named if call.input_digest == wanted]
        return same or [c for c in named if command and c.command_digest == command] or named[::-1]

    def start(self, run_id: str, call_id: str | None, name: str, args: Any) -> Call:
        session = self._session
        call = Call(call_id or new_id(), run_id, name, digest([name, args]), _command_digest(args))
        call.started_at_ms = self._out.at_ms
        session.calls = [*(other for other in session.calls if other.id != call.id), call]
        for model_call in session.model_calls:
            model_call.used_tool |= model_call.run_id == run_id
        self._out.emit(ev.ToolStart, run_id, ev.ToolStartPayload(call.id, name, args))
        return call

    def end(self, call: Call, *, answer: str | None = None, **outcome: Any) -> None:
        """`outcome` has fields of `tool_end`."""
        calls = self._session.calls
        for earlier in calls[: calls.index(call)]:
            earlier.overtaken |= earlier.waiting and earlier.run_id == call.run_id
        action = "deny" if outcome.get("denied") else "answer" if answer else "approve"
        self.answers.settle(call, action, answer)
        self.forget(call)
        self.end_wait(call, answer)
        outcome.setdefault("timed_out", call.timed_out)
        self._out.emit(ev.ToolEnd, call.run_id, ev.ToolEndPayload(call.id, **outcome))

    def deny(self, call: Call, why: str) -> None:
        self._session.just_denied = True
        self.end(call, answer=DENIED, error=why, denied=True)

    def forget(self, call: Call) -> None:
        """For a call that the end of its turn or run will interrupt."""
        self.answers.withdraw(call)
        self._session.calls.remove(call)
        self._session.first_sight("ended", call.id)

    def move_to_background(self, call: Call, *, on_purpose: bool) -> None:
        """The agent goes on while it runs. Unless it meant to, the call may still be hanging."""
        self.end_wait(call, APPROVED)
        call.background = True
        update = ev.ToolUpdatePayload(call.id, background=True, untimed=on_purpose)
        self._out.emit(ev.ToolUpdate, call.run_id, update)

    def delegate(self, call: Call) -> None:
        """It lasts as long as a sub-agent works, whose own calls raise the slow alerts."""
        self.end_wait(call, APPROVED)
        call.delegated, call.subagent_prompt = True, None
        self._out.emit(ev.ToolUpdate, call.run_id, ev.ToolUpdatePayload(call.id, untimed=True))

    def ask_permission(
        self, call: Call, args: Any, *, grant_is_reported: bool, wait_id: str | None = None
    ) -> None:
        # Hooks can lag behind the log record of the answer.
        if self._session.has_seen("granted", call.id):
            call.ran = True
            return
        # Codex may ask after a first try, which its sandbox refused.
        call.ran = call.watched = False
        doubt = "" if grant_is_reported else " (or it may have been approved and be hanging)"
        fields = as_object(args)
        subject = next((fields[k] for k in _SUBJECT_FIELDS if isinstance(fields.get(k), str)), "")
        reason = f"Permission to use {call.name}{doubt}{': ' if subject else ''}{subject}"
        self.start_wait(call, reason, "approval", wait_id=wait_id)

    def ask_questions(self, call: Call, args: Any, wait_id: str | None = None) -> None:
        """All three programs that have a tool for questions give it the same arguments."""
        questions = objects_in(as_object(args).get("questions"))
        texts = [optional_text(question.get("question")) or "" for question in questions]
        choices = objects_in(questions[0].get("options")) if len(questions) == 1 else []
        labels = [optional_text(choice.get("label")) or "" for choice in choices]
        reason = "\n".join(texts) or "Waiting for an answer"
        self.start_wait(call, reason, "question", labels, wait_id)

    def start_wait(
        self,
        call: Call,
        reason: str,
        ask: Literal["approval", "question"],
        options: list[str] | None = None,
        wait_id: str | None = None,
    ) -> None:
        self.end_wait(call)
        call.waiting, call.asked, call.wait_id = True, True, wait_id or new_id()
        payload = ev.WaitPayload(
            call.id,
            reason,
            wait_id=call.wait_id,
            ask=ask,
            options=options or None,
            answerable=False,
        )
        self._out.emit(ev.WaitStart, call.run_id, payload)

    def end_wait(self, call: Call, answer: str | None = None) -> None:
        if call.waiting:
            call.waiting = False
            if answer == APPROVED:
                self.answers.settle(call, "approve")
            self.answers.withdraw(call)
            payload = ev.WaitPayload(call.id, wait_id=call.wait_id, answer=answer)
            self._out.emit(ev.WaitEnd, call.run_id, payload)
            call.wait_id = None

    def grant(self, call: Call) -> None:
        """A late report of the grant must not end a question that the call has asked since."""
        if not call.ran:
            call.ran = True
            self.end_wait(call, APPROVED)

    def grant_by_id(self, call_id: str, *, by_person: bool) -> None:
        call = self.find(call_id)
        if call and (call.waiting or not by_person):
            self.grant(call)
        elif by_person:
            self._session.first_sight("granted", call_id)


def has_input(call: Call, args: Any) -> bool:
    """Whether a request is for exactly what the call shows. Codex adds its reason for asking."""
    bare = dict(as_object(args))
    # For a tool other than a shell, a description may be what the call writes.
    if "command" in bare:
        bare.pop("description", None)
    return call.input_digest in (digest([call.name, args]), digest([call.name, bare]))


def _command_digest(args: Any) -> str | None:
    command = as_object(args).get("command")
    return digest(command) if isinstance(command, str) else None
