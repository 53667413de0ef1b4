"""The methods that open things in a run: turns, calls, waits, questions and decisions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from hub.client._control.current import calling_generator
from hub.client._control.run_control import RunControl
from hub.client._encoding.events import Json, as_id
from hub.client._reporting.admission import Admission
from hub.client._reporting.approval import Approval, call_asked_about
from hub.client._reporting.ask import DEFAULT_TIMEOUT, Answer, Question
from hub.client._reporting.boundaries import (
    Enclosing,
    RunContext,
    enclosing,
)
from hub.client._reporting.calls import ToolCall, Turn, Wait, start_payload
from hub.client._reporting.model_calls import ModelCall, ModelInput
from hub.client._transport.emitter import Emitter


def new_id() -> str:
    return os.urandom(12).hex()


class Decision:
    """A logged choice. Pass it to the tool calls that it led to, then say how it turned out."""

    def __init__(self, context: RunContext, payload: Json) -> None:
        self._context = context
        self.id = new_id()
        context.send("decision", {"decisionId": self.id, **payload})

    def outcome(self, outcome: str, *, result: Any = None, notes: str | None = None) -> None:
        """`success`, `partial_success`, `failure` or `abandoned`. A later one replaces it."""
        payload = {"decisionId": self.id, "outcome": outcome, "actualResult": result}
        self._context.send("decision_outcome", {**payload, "notes": self._context.text(notes)})


class Opener:
    """A run opens things in itself. A client opens them in the run that the caller is in."""

    _emitter: Emitter
    # False for an integration's run, where the integration says when a call may run.
    _admits_calls = True

    def _target(self) -> tuple[RunContext, Enclosing | None]:
        """Where to open something, and the run if one had to be made just for that."""
        raise NotImplementedError

    def _control(self) -> RunControl | None:
        """The control of the run that things would be opened in, if there is one."""
        raise NotImplementedError

    def _target_for_call(self) -> tuple[RunContext, Enclosing | None]:
        self._emitter.wait_for_blocks()
        context, own_run = self._target()
        if context.control is not None and own_run is None:
            context.control.before_call()
        return context, own_run

    def turn(self, prompt: str | None = None) -> Turn:
        """Open one exchange with the user."""
        context, own_run = self._target()
        if own_run is not None:
            # The calls inside the turn must find its run.
            own_run._attach(calling_generator())
        return Turn(context, prompt)._owning(own_run)

    def model_call(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        input: ModelInput | None = None,
        branch: str | None = None,
        admit: bool = True,
    ) -> ModelCall:
        """Open one request to a model. It raises `Denied` if it is blocked, unless not `admit`.

        `input` is what it is sent, as `system`, `messages`, `tools` and `parameters`. It may be a
        function that returns this, which is called only if input is being reported. `branch` names
        the part of the run that makes the call, such as a graph's node.
        """
        context, own_run = self._target_for_call()
        call = ModelCall(context, model, provider, input, as_id(branch))._owning(own_run)
        if admit and self._admits_calls and context.control is not None:
            Admission(call).on_open()
        return call

    def tool_call(
        self,
        name: str,
        args: Any = None,
        *,
        id: str | None = None,
        slow_after: float | None = None,
        decision: Decision | None = None,
        branch: str | None = None,
        pending: bool = False,
        exact: bool = False,
        admit: bool = True,
    ) -> ToolCall:
        """Open one execution of a tool. `slow_after` is its own alert threshold, in seconds.

        A `pending` call has not begun. Suspend it, and a later call with its id continues it.
        `exact` is for a call that will need approval: it also shows the fields that `repr` omits.
        A call that is blocked raises `Denied`, unless `admit` is false.
        """
        context, own_run = self._target_for_call()
        payload = start_payload(name, args, slow_after)
        if pending:
            payload["pending"] = True
        if decision is not None:
            payload["decisionId"] = as_id(getattr(decision, "id", decision))
        id = as_id(id) or context.new_call_id()
        call = ToolCall(context, id, payload, as_id(branch), exact)._owning(own_run)
        if admit and self._admits_calls and context.control is not None:
            if pending:
                call._on_begin = Admission(call)
            else:
                Admission(call).on_open()
        return call

    def wait(
        self,
        reason: str | None = None,
        *,
        tool_call_id: str | None = None,
        ask: str | None = None,
        options: Sequence[str] | None = None,
    ) -> Wait:
        """Wait for a person. Inside a tool call only that call waits, else the whole run.

        `ask` is `approval` or `question`, and `options` are a question's choices.
        """
        context, own_run = self._target()
        call = _waiting_call(context, tool_call_id)
        wait = Wait(context, reason, call, new_id(), ask, options, answerable=False)
        return wait._owning(own_run)

    def ask_approval(
        self,
        reason: str,
        *,
        tool_call_id: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Answer:
        """Block until a person approves or denies. A time-out or an absent hub denies.

        So does a change of the call's arguments while it waits.
        """
        approval = Approval(call_asked_about(self._control(), tool_call_id), reason)
        with self._asking("approval", approval.reason, None, tool_call_id, timeout) as question:
            answer = question.answer()
        if answer:
            self.checkpoint()
        return approval.confirm(answer)

    async def ask_approval_async(
        self,
        reason: str,
        *,
        tool_call_id: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Answer:
        """`ask_approval`, for a task."""
        approval = Approval(call_asked_about(self._control(), tool_call_id), reason)
        with self._asking("approval", approval.reason, None, tool_call_id, timeout) as question:
            answer = await question.answer_async()
        if answer:
            await self.checkpoint_async()
        return approval.confirm(answer)

    def ask(
        self,
        question: str,
        *,
        options: Sequence[str] | None = None,
        tool_call_id: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Answer:
        """Block until a person answers. The result is false if nobody does."""
        with self._asking("question", question, options, tool_call_id, timeout) as asked:
            return asked.answer()

    async def ask_async(
        self,
        question: str,
        *,
        options: Sequence[str] | None = None,
        tool_call_id: str | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Answer:
        """`ask`, for a task."""
        with self._asking("question", question, options, tool_call_id, timeout) as asked:
            return await asked.answer_async()

    @contextmanager
    def _asking(
        self,
        ask: str,
        reason: str,
        options: Sequence[str] | None,
        tool_call_id: str | None,
        timeout: float | None,
    ) -> Iterator[Question]:
        context, own_run = self._target()
        call = _waiting_call(context, tool_call_id)
        with (
            own_run or nullcontext(),
            Question(context, ask, reason, options, call, timeout) as question,
        ):
            yield question

    def checkpoint(self) -> None:
        """Hold while the run is paused, and raise `RunCancelled` if it has been cancelled."""
        if (control := self._control()) is not None:
            control.checkpoint()

    async def checkpoint_async(self) -> None:
        """`checkpoint`, for a task."""
        await self._emitter.wait_for_blocks_async()
        if (control := self._control()) is not None:
            await control.checkpoint_async()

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
        context, own_run = self._target()
        payload = {
            "decisionType": type,
            "task": context.text(task),
            "reasoning": context.text(reasoning),
            "selectedTools": [tools] if isinstance(tools, str) else tools,
            "expectedOutcome": context.text(expected),
            "alternatives": alternatives,
            "confidence": confidence,
            "metadata": metadata,
        }
        if isinstance(alternatives, Mapping):
            payload["alternatives"] = [
                {"option": context.text(option), "reason": context.text(reason) or ""}
                for option, reason in alternatives.items()
            ]
        decision = Decision(context, payload)
        if own_run is not None:
            own_run.end()
        return decision


def _waiting_call(context: RunContext, given: str | None) -> str | None:
    inner = enclosing()
    if given is None and isinstance(inner, ToolCall) and inner._context is context:
        return inner.id
    return as_id(given)
