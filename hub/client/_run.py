"""Runs, decisions, and the methods that open things in a run."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hub.client._boundaries import (
    Boundary,
    Enclosing,
    Line,
    ModelCall,
    ToolCall,
    Turn,
    Wait,
    as_amount,
    enclosing,
    error_text,
    is_cancellation,
)
from hub.client._channel import Channel
from hub.client._encode import Json, as_id

B = TypeVar("B", bound=Boundary)


def new_id() -> str:
    return os.urandom(12).hex()


class Decision:
    """A logged choice. Pass it to the tool calls that it led to, then say how it turned out."""

    def __init__(self, line: Line, payload: Json) -> None:
        self._line = line
        self.id = new_id()
        line.send("decision", {"decisionId": self.id, **payload})

    def outcome(self, outcome: str, *, result: Any = None, notes: str | None = None) -> None:
        """`success`, `partial_success`, `failure` or `abandoned`. A later one replaces it."""
        payload = {"decisionId": self.id, "outcome": outcome, "actualResult": result}
        self._line.send("decision_outcome", {**payload, "notes": self._line.text(notes)})


class Opener:
    """A run opens things in itself. A client opens them in the run that the caller is in."""

    def _target(self) -> "tuple[Run, bool]":
        """The run to open something in, and whether it was made just for that."""
        raise NotImplementedError

    def turn(self, prompt: str | None = None) -> Turn:
        """Open one exchange with the user."""
        run, made = self._target()
        turn = Turn(run._line, next(run._turns), prompt)
        if made:
            # The calls inside the turn must find its run.
            run._step_in()
        return _owning(turn, run, made)

    def model_call(self, model: str | None = None, *, provider: str | None = None) -> ModelCall:
        """Open one request to a model."""
        run, made = self._target()
        return _owning(ModelCall(run._line, next(run._model_calls), model, provider), run, made)

    def tool_call(
        self,
        name: str,
        args: Any = None,
        *,
        id: str | None = None,
        slow_after: float | None = None,
        decision: Decision | None = None,
    ) -> ToolCall:
        """Open one execution of a tool. `slow_after` is its own alert threshold, in seconds."""
        run, made = self._target()
        payload = {"toolName": as_id(name) or "tool", "args": args}
        if slow_after is not None:
            payload["slowAfterMs"] = as_amount(slow_after, 1000)
        if decision is not None:
            payload["decisionId"] = as_id(getattr(decision, "id", decision))
        call_id = as_id(id) or f"{run._call_prefix}-{next(run._tool_calls)}"
        return _owning(ToolCall(run._line, call_id, payload), run, made)

    def wait(self, reason: str | None = None, *, tool_call_id: str | None = None) -> Wait:
        """Wait for a person. Inside a tool call only that call waits, else the whole run."""
        run, made = self._target()
        inner = enclosing()
        if tool_call_id is None and isinstance(inner, ToolCall) and inner._line is run._line:
            tool_call_id = inner.id
        return _owning(Wait(run._line, reason, as_id(tool_call_id)), run, made)

    def decision(
        self,
        type: str,
        task: str,
        reasoning: str,
        *,
        tools: Sequence[str] | None = None,
        expected: str | None = None,
        alternatives: Mapping[str, str] | None = None,
        confidence: float | None = None,
        metadata: Any = None,
    ) -> Decision:
        """Log what the agent chose and why. `alternatives` maps each option to why it lost."""
        run, made = self._target()
        line = run._line
        payload = {
            "decisionType": type,
            "task": line.text(task),
            "reasoning": line.text(reasoning),
            "selectedTools": [tools] if isinstance(tools, str) else tools,
            "expectedOutcome": line.text(expected),
            "alternatives": alternatives,
            "confidence": confidence,
            "metadata": metadata,
        }
        if isinstance(alternatives, Mapping):
            payload["alternatives"] = [
                {"option": line.text(option), "reason": line.text(reason) or ""}
                for option, reason in alternatives.items()
            ]
        decision = Decision(line, payload)
        if made:
            run.end()
        return decision


def _owning(boundary: B, run: "Run", made: bool) -> B:
    if made:
        boundary._own_run = run
    return boundary


class Run(Enclosing, Opener):
    """One piece of an agent's work. Set `outcome` to say in a few words how it went."""

    outcome: str | None = None

    def __init__(
        self,
        channel: Channel,
        agent: str,
        *,
        parent: Boundary | None,
        session_id: Any = None,
        id: Any = None,
        name: str | None = None,
        labels: Mapping[str, Any] | None = None,
        resumes: str | None = None,
    ) -> None:
        self.id = as_id(id) or new_id()
        meta: Json = {"runId": self.id, "agent": agent, "concurrent": True}
        session_id = as_id(session_id)
        if parent is not None:
            above = parent._line
            session_id = session_id or above.meta.get("sessionId")
            meta["parentRunId"] = above.meta["runId"]
            if isinstance(parent, ToolCall):
                meta["parentToolCallId"] = parent.id
            if above.sender.source != channel.sender.source:
                meta["parentSource"] = above.sender.source
        if session_id:
            meta["sessionId"] = session_id
        super().__init__(Line(channel, meta))
        self._line.run = self
        self._turns = itertools.count()
        self._model_calls = itertools.count(1)
        self._tool_calls = itertools.count(1)
        self._call_prefix = self.id[-6:]

        first = dict(meta)
        if isinstance(labels, Mapping):
            named = ((as_id(key), as_id(value)) for key, value in labels.items())
            first["labels"] = {key: value for key, value in named if key and value}
        if resumes := as_id(resumes):
            first["resumesRunId"] = resumes
        self._start = channel.send(self._line.sender, "run_start", {"name": as_id(name)}, first)

    def _target(self) -> "tuple[Run, bool]":
        line = self._line
        if line.sender.forked:
            # This run is the parent process's. Work in the child is a child run of it.
            inner = enclosing()
            parent = inner if inner is not None and inner._line is line else self
            return Run(line.channel, line.meta["agent"], parent=parent), True
        return self, False

    def pause(self, reason: str | None = None, *, tool_call_id: str | None = None) -> None:
        """Leave the run waiting for a person, even after this process has gone.

        Its `with` block then ends nothing. Continue it with `client.run(..., resumes=run.id)`.
        """
        if not self._ended:
            Wait(self._line, reason, as_id(tool_call_id))
            self._ended = self._line.ended = self._line.paused = True

    def _close(self, error: BaseException | str | None) -> None:
        line = self._line
        line.ended = True
        if isinstance(error, SystemExit):
            error = None if error.code in (0, None) else f"exited with {line.text(error.code)}"
        status = "completed"
        if is_cancellation(error):
            status = "cancelled"
        elif error is not None:
            status = "failed"
            line.send("error.fatal", {"error": error_text(error)}, self._start)
        if status != "failed" or self.outcome is not None:
            line.send(
                "run_end", {"status": status, "outcome": line.text(self.outcome)}, self._start
            )
