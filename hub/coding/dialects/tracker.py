"""Follows one session of a coding agent: its runs, their turns, and its sub-agents.

    prompt --> running --stop--> stopped --at its prompt, with nothing in the background--> ended
                  ^                 |
                  +--more work------+

A stop does not end a run. A stop hook may send the agent back to work, and a command or a
sub-agent in the background reports back later; both belong to the prompt that caused them. A run
ends once the agent is known to be at its prompt and its background work is done. Every run that
starts is ended by the next prompt or by the end of the session, at the latest.
"""

from collections.abc import Callable
from typing import Any

from hub.coding.dialects.model_calls import ModelCalls
from hub.coding.dialects.output import Output, new_id
from hub.coding.dialects.state import Call, Ending, StoppedRun, Subagent
from hub.coding.dialects.tool_calls import ToolCalls
from hub.coding.relay.reports import HEARTBEAT_MS
from hub.parsing.units import clip
from hub.wire import events as ev

_MAX_TITLE_CHARS = 80
_MAX_ERROR_CHARS = 1200
_DENIED = "The person denied it"
_KILLED = "The program's process ended in the middle of its work"


class Tracker:
    def __init__(self, out: Output, mask: Callable[[str], str], *, relayed: bool = False) -> None:
        self.mask = mask
        self.out, self.session = out, out.session
        self.tools, self.models = ToolCalls(out), ModelCalls(out)
        # Whether a relay is watching, which will say when the agent is back at its prompt.
        self.relayed = relayed

    def watches(self, call: Call) -> bool:
        """Whether the relay will say when the call's command starts."""
        return self.relayed and call.command_digest is not None

    # Prompts.

    def prompt(self, text: str | None, *, joins_turn: bool = False) -> str:
        """`joins_turn` is for a prompt that was typed while the agent worked, and queued."""
        session = self.session
        if session.title is None and text and text.strip():
            session.title = self._shorten(text)
        if joins_turn and session.running and session.run_id:
            self._start_turn(session.run_id, text)
            return session.run_id
        self._end_your_turn("prompted")
        self._replace_open_turn()
        self._settle_all()
        run_id = session.run_id = new_id()
        session.running, session.first_turn, session.next_turn = True, 0, 0
        # A run with work in the background goes on beside this one.
        session.concurrent = bool(session.stopped)
        start, labels = ev.RunStartPayload(session.title), self.out.labels()
        self.out.emit(ev.RunStart, run_id, start, labels=labels, concurrent=session.concurrent)
        self._start_turn(run_id, text)
        return run_id

    def _replace_open_turn(self) -> None:
        """Neither its stop nor its interrupt was reported."""
        session, run_id = self.session, self.session.run_id or ""
        others_go_on = session.stopped or session.subagents or self.tools.background(run_id)
        if session.concurrent or others_go_on:
            self.interrupt()
        elif session.running:
            # The next run will make the run-id guard interrupt this one.
            self._close_turns(run_id, None, run_ends=True)

    def working_run(self, agent_id: str | None = None) -> str:
        """The run of whoever shows a sign of work. It starts or goes on now, if it must."""
        session = self.session
        if agent_id:
            return (self.subagent(agent_id) or self.start_subagent(agent_id)).run_id
        if session.running and session.run_id:
            return session.run_id
        return self.resume(session.run_id) or self.prompt(None)

    def known_run(self, agent_id: str | None = None) -> str | None:
        """The same for a payload that may trail the end of its turn, and must start nothing."""
        if self.session.run_id is None:
            return self.working_run(agent_id)
        if agent_id:
            child = self.subagent(agent_id)
            return child.run_id if child else None
        return self.session.run_id if self.session.running else None

    def resume(self, run_id: str | None) -> str | None:
        """The agent goes on with a stopped run, without a prompt from the person."""
        session = self.session
        stopped = self._stopped(run_id)
        if session.running or stopped is None:
            return None
        session.stopped.remove(stopped)
        self._end_your_turn("went on")
        self._settle_all()
        session.concurrent |= stopped.run_id != session.run_id
        session.run_id, session.running = stopped.run_id, True
        session.first_turn = session.next_turn = stopped.next_turn
        self._start_turn(stopped.run_id, None)
        return stopped.run_id

    def set_title(self, title: str) -> None:
        session = self.session
        short = self._shorten(title)
        if short and short != session.title:
            session.title = short
            if session.run_id:
                self.out.emit(ev.RunStart, session.run_id, ev.RunStartPayload(short))

    def _shorten(self, text: str) -> str:
        # Masked first, because half a secret would no longer be recognised.
        return clip(" ".join(self.mask(text).split(maxsplit=100)), _MAX_TITLE_CHARS)

    def _start_turn(self, run_id: str, text: str | None) -> None:
        self.out.emit(ev.TurnStart, run_id, ev.TurnStartPayload(self.session.next_turn, text))
        self.session.next_turn += 1

    # The end of a turn.

    def stop(self, answer: str | None) -> None:
        """The agent has answered. It may still be made to go on."""
        session = self.session
        if not session.running:
            return
        self._stop("completed", answer)
        if not self.relayed:
            self._start_your_turn(answer)
        if not session.has_all_hooks:
            self._settle_all()

    def stop_on_error(self, error: str | None, *, final: bool = False) -> None:
        """A model call has failed. Unless that is known to be `final`, it may be tried again."""
        if final:
            self.fail(error)
        elif self.session.running:
            self._stop("failed", None)
            self.session.stopped[-1].error = error and clip(self.mask(error), _MAX_ERROR_CHARS)

    def fail(self, error: str | None) -> None:
        session, run_id = self.session, self.session.run_id
        if run_id and (session.running or self._stopped(run_id)):
            self.models.end(self.models.open_in(run_id), error=error or True)
            if session.running:
                self._close_turns(run_id, None, run_ends=True)
            self._end_run(run_id, "failed", error)

    def interrupt(self, *, denies: bool = False) -> None:
        """The person stopped the turn. With `denies`, by refusing what was being asked."""
        if not self.session.running:
            return
        for call in self.tools.foreground(self.session.run_id):
            if denies and call.waiting:
                self.tools.deny(call, _DENIED)
        self._stop("cancelled", None)
        self._settle_all()

    def at_prompt(self, last_words: str | None = None) -> None:
        """The agent is idle, so a turn that is still open was cut short."""
        self.interrupt()
        stopped = self._stopped(self.session.run_id)
        if stopped and not stopped.final and stopped.status == "completed":
            self._start_your_turn(last_words)
        self._settle_all()

    def leave(self, reason: str | None = None, *, killed: bool = False) -> None:
        session = self.session
        self.models.flush_reports()
        self._end_your_turn("left")
        busy = {child.parent_run_id for child in session.subagents}
        if not killed:
            for child in list(session.subagents):
                self.end_subagent(child, "cancelled")
        if session.running and session.run_id:
            self._close_turns(session.run_id, None, run_ends=True)
            ending: Ending = "failed" if killed else "cancelled"
            self._end_run(session.run_id, ending, _KILLED if killed else reason)
        for stopped in list(session.stopped):
            if killed and stopped.run_id in busy:
                self._end_run(stopped.run_id, "failed", _KILLED)
            else:
                self._end_stopped(stopped)
        for child in list(session.subagents):
            self.end_subagent(child, "cancelled")

    def _stop(self, status: Ending, answer: str | None) -> None:
        session, run_id = self.session, self.session.run_id or ""
        if status == "completed":
            self.models.end_with_answer(run_id, answer)
        self._close_turns(run_id, answer)
        session.stopped.append(StoppedRun(run_id, status, self.out.at_ms, session.next_turn))

    def _close_turns(self, run_id: str, answer: str | None, *, run_ends: bool = False) -> None:
        """With `run_ends`, the end of the run follows and interrupts them, so none is sent."""
        session = self.session
        self.end_prompting()
        self.models.abandon(run_id)
        for call in self.tools.foreground(run_id):
            # A sub-agent in the foreground stops with its parent's turn.
            for child in [c for c in session.subagents if c.call_id == call.id]:
                self.end_subagent(child, "cancelled")
            self.tools.forget(call)
        if not run_ends:
            for index in range(session.first_turn, session.next_turn):
                final = answer if index == session.next_turn - 1 else None
                self.out.emit(ev.TurnEnd, run_id, ev.TurnEndPayload(index, final))
        session.running = False

    def _stopped(self, run_id: str | None) -> StoppedRun | None:
        return next((run for run in self.session.stopped if run.run_id == run_id), None)

    def _settle_all(self) -> None:
        for stopped in self.session.stopped:
            stopped.final = True
        self.end_finished_runs()

    def end_finished_runs(self) -> None:
        """End the stopped runs that have nothing left in the background."""
        session = self.session
        busy = {call.run_id for call in session.calls if call.background}
        busy |= {child.parent_run_id or "" for child in session.subagents}
        for stopped in [run for run in session.stopped if run.final and run.run_id not in busy]:
            self._end_stopped(stopped)

    def _end_stopped(self, stopped: StoppedRun) -> None:
        if stopped.run_id == self.session.run_id:
            self.models.flush_reports()
        # With work still in the background, the run lasts until now.
        at_ms = self.out.at_ms if self.tools.background(stopped.run_id) else stopped.at_ms
        self._end_run(stopped.run_id, stopped.status, stopped.error, wall_clock_ms=at_ms)

    def _end_run(self, run_id: str, status: Ending, why: str | None = None, **meta: Any) -> None:
        session = self.session
        session.stopped = [run for run in session.stopped if run.run_id != run_id]
        session.calls = [call for call in session.calls if call.run_id != run_id]
        self.models.abandon(run_id)
        if status == "failed":
            self.out.emit(ev.Fatal, run_id, ev.FatalPayload(why or True), **meta)
        else:
            self.out.emit(ev.RunEnd, run_id, ev.RunEndPayload(status, why), **meta)
        if status != "completed":
            # The hub interrupts the children of a run that ends badly.
            for child in [c for c in session.subagents if c.parent_run_id == run_id]:
                session.subagents.remove(child)
                session.calls = [call for call in session.calls if call.run_id != child.run_id]
                self.models.abandon(child.run_id)

    # Background work.

    def end_background_call(self, call: Call, **outcome: Any) -> None:
        if stopped := self._stopped(call.run_id):
            stopped.at_ms = self.out.at_ms
        self.tools.end(call, **outcome)

    def heartbeat(self) -> None:
        session = self.session
        live = [run.run_id for run in session.stopped] + [c.run_id for c in session.subagents]
        for run_id in live + ([session.run_id] if session.running and session.run_id else []):
            self.out.emit(ev.Heartbeat, run_id, ev.HeartbeatPayload(HEARTBEAT_MS))

    # Waiting for the person.

    def start_prompting(self, reason: str, **asked: Any) -> None:
        """A wait of the whole run, for a prompt that belongs to no call."""
        session = self.session
        if session.running and session.run_id and not session.prompting:
            session.prompting = True
            payload = ev.WaitPayload(None, reason, answerable=False, **asked)
            self.out.emit(ev.WaitStart, session.run_id, payload)

    def end_prompting(self, answer: str | None = None) -> None:
        if self.session.prompting and self.session.run_id:
            self.session.prompting = False
            self.out.emit(ev.WaitEnd, self.session.run_id, ev.WaitPayload(answer=answer))

    def _start_your_turn(self, last_words: str | None) -> None:
        session = self.session
        # A sub-agent's report will set the agent to work again, with no need of the person.
        awaits_report = session.subagents or any(call.delegated for call in session.calls)
        if session.run_id and not session.your_turn and not awaits_report:
            session.your_turn = True
            self.out.emit(ev.YourTurnStart, session.run_id, ev.YourTurnPayload(last_words))

    def _end_your_turn(self, reason: str) -> None:
        if self.session.your_turn and self.session.run_id:
            self.session.your_turn = False
            self.out.emit(ev.YourTurnEnd, self.session.run_id, ev.YourTurnPayload(reason=reason))

    # Sub-agents.

    def subagent(self, agent_id: str | None) -> Subagent | None:
        return next((c for c in self.session.subagents if c.agent_id == agent_id), None)

    def start_subagent(
        self,
        agent_id: str,
        name: str | None = None,
        call: Call | None = None,
        prompt: str | None = None,
    ) -> Subagent:
        """`call` is the one that started it."""
        parent_id = call.run_id if call else self.session.run_id or self.prompt(None)
        child = Subagent(agent_id, new_id(), parent_id, call.id if call else None)
        self.session.subagents.append(child)
        if call:
            self.tools.delegate(call)
        self.out.emit(
            ev.RunStart,
            child.run_id,
            ev.RunStartPayload(name),
            parent_run_id=parent_id,
            parent_tool_call_id=child.call_id,
            labels=self.out.labels(),
        )
        self.out.emit(ev.TurnStart, child.run_id, ev.TurnStartPayload(0, prompt))
        return child

    def end_subagent(self, child: Subagent, status: Ending, words: str | None = None) -> None:
        """`words` are its answer, or else its error."""
        self.session.subagents.remove(child)
        if status == "completed":
            self.models.end_with_answer(child.run_id, words)
            self.out.emit(ev.TurnEnd, child.run_id, ev.TurnEndPayload(0, words))
        self._end_run(child.run_id, status, words if status == "failed" else None)
