"""Runs, decisions, and the methods that open things in a run."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self

from hub.client._control.claims import take_up
from hub.client._control.current import calling_generator
from hub.client._control.run_control import CONTROLS, RunControl
from hub.client._encoding.events import Json, as_id
from hub.client._reporting.admission import Admission
from hub.client._reporting.approval import Approval, call_asked_about
from hub.client._reporting.ask import DEFAULT_TIMEOUT, Answer, Question
from hub.client._reporting.boundaries import (
    Boundary,
    Enclosing,
    RunContext,
    enclosing,
    error_text,
    is_cancellation,
)
from hub.client._reporting.calls import (
    ModelCall,
    ModelInput,
    ToolCall,
    Turn,
    Wait,
    open_durable_wait,
    start_payload,
)
from hub.client._reporting.remote import MAX_LABELS, Parent
from hub.client._transport.emitter import Emitter


def new_id() -> str:
    return os.urandom(12).hex()


def _as_labels(labels: Mapping[str, Any]) -> dict[str, str]:
    named = ((as_id(key), as_id(value)) for key, value in labels.items())
    return {key: value for key, value in named if key and value}


def _naming(parent: Parent) -> Json:
    meta = {
        "parentRunId": parent.run_id,
        "parentSource": parent.source,
        "parentToolCallId": parent.tool_call_id,
        "parentSecret": parent.secret,
    }
    return {key: value for key, value in meta.items() if value}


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

    def _target(self) -> "tuple[RunContext, Run | None]":
        """Where to open something, and the run if one had to be made just for that."""
        raise NotImplementedError

    def _control(self) -> RunControl | None:
        """The control of the run that things would be opened in, if there is one."""
        raise NotImplementedError

    def _target_for_call(self) -> "tuple[RunContext, Run | None]":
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


def target_in(boundary: Boundary) -> "tuple[RunContext, Run | None]":
    """The boundary's own run. In a forked child, a new child of that run, which is the parent's."""
    context = boundary._context
    if not context.sender.forked:
        return context, None
    inner = enclosing()
    parent = inner if inner is not None and inner._context is context else boundary
    child = Run(context.emitter, context.meta["agent"], parent=parent)
    return child._context, child


class Run(Enclosing, Opener):
    """One piece of an agent's work. Set `outcome` to say in a few words how it went."""

    outcome: str | None = None
    _has_asked_later = False

    def __init__(
        self,
        emitter: Emitter,
        agent: str,
        *,
        parent: Boundary | Parent | None,
        session_id: Any = None,
        id: Any = None,
        name: str | None = None,
        labels: Mapping[str, Any] | None = None,
        resumes: str | None = None,
        controls: Collection[str] | None = None,
        start: Json | None = None,
    ) -> None:
        """`controls` are those of an integration, which then decides where the run obeys.

        `start` has more fields for its first event.
        """
        self._emitter, self._admits_calls = emitter, controls is None
        self.id = emitter.sender.commands.free_id(as_id(id) or new_id())
        meta: Json = {"runId": self.id, "agent": agent, "concurrent": True}
        session_id = as_id(session_id)
        claim = take_up(agent, session_id)
        if claim is not None:
            session_id, resumes, parent = claim.session_id, claim.run_id, None
        if isinstance(parent, Parent):
            session_id = session_id or parent.session_id
            meta |= _naming(parent)
        elif parent is not None:
            above = parent._context
            session_id = session_id or above.meta.get("sessionId")
            meta["parentRunId"] = above.meta["runId"]
            if isinstance(parent, ToolCall):
                meta["parentToolCallId"] = parent.id
            if above.sender.source != emitter.sender.source:
                meta["parentSource"] = above.sender.source
        if session_id:
            meta["sessionId"] = session_id
        super().__init__(RunContext(self, emitter, meta))
        self._context.claim = claim
        if claim is not None:
            # Blocks match on labels, which the worker may not know to give again.
            self._context.labels += (claim.labels,)

        first = dict(meta)
        if isinstance(labels, Mapping):
            first["labels"] = _as_labels(labels)
            self._context.labels[0].update(first["labels"])
        if isinstance(parent, Parent):
            self._context.labels += (parent.labels,)
            # The hub would pass them on too, but only if it knows the parent.
            inherited = self._context.all_labels()
            if 0 < len(inherited) <= MAX_LABELS:
                first["labels"] = inherited
        elif parent is not None:
            self._context.labels += parent._context.labels
        if resumes := as_id(resumes):
            first["resumesRunId"] = resumes
        if emitter.control:
            self._context.control = RunControl(
                self._context,
                CONTROLS if controls is None else controls,
                automatic=controls is None,
                parent=parent._context.control if isinstance(parent, Boundary) else None,
            )
        payload = {"name": as_id(name), "controls": self.controls or None, "held": True}
        payload |= start or {}
        self._start = emitter.send(self._context.sender, "run_start", payload, first)

    async def __aenter__(self) -> Self:
        # Here a task can wait for the blocks without holding up its loop, as its first call would.
        try:
            await self._emitter.wait_for_blocks_async()
        except BaseException as error:
            self.end(error)
            raise
        return self.__enter__()

    @property
    def controls(self) -> tuple[str, ...]:
        """What the hub may ask of this run. Without control, nothing."""
        return self._context.control.offered if self._context.control else ()

    @property
    def cancelled(self) -> bool:
        """Whether the hub has asked this run to stop."""
        return self._context.control is not None and self._context.control.cancelled

    def offer(self, control: str) -> None:
        """Offer one more control, once it is known that the run can obey it."""
        own = self._context.control
        if own is not None and not own.closed and control not in own.offered:
            own.offered = (*own.offered, control)
            self._context.send("run_start", {"controls": own.offered, "held": False})

    def add_labels(self, labels: Mapping[str, Any]) -> None:
        """Add labels that were not known at the start."""
        context = self._context
        if not self._ended and isinstance(labels, Mapping):
            meta = {**context.meta, "labels": _as_labels(labels)}
            context.labels[0].update(meta["labels"])
            context.emitter.send(context.sender, "run_start", {}, meta)

    def raise_if_cancelled(self) -> None:
        """`checkpoint`, without holding for a pause."""
        if self._context.control is not None:
            self._context.control.raise_if_cancelled()

    def _target(self) -> "tuple[RunContext, Run | None]":
        return target_in(self)

    def _control(self) -> RunControl | None:
        return self._context.control

    def ask_later(
        self,
        reason: str,
        *,
        id: str | None = None,
        ask: str = "approval",
        options: Sequence[str] | None = None,
    ) -> None:
        """Open a durable `approval` or `question`. The run then pauses in place of completing.

        From then on it can be answered, and a worker gets the answer under `id`: see `Client.work`.
        """
        if not self._ended:
            open_durable_wait(self._context, reason, None, id, ask, options, {})
            self._has_asked_later = True

    def end(self, error: BaseException | str | None = None) -> None:
        # An integration says for itself when its run pauses.
        if error is None and self._admits_calls and self._has_asked_later:
            self.pause()
        super().end(error)

    def pause(
        self,
        reason: str | None = None,
        *,
        tool_call_id: str | None = None,
        ask: str | None = None,
        options: Sequence[str] | None = None,
    ) -> None:
        """Leave the run waiting for a person, even after this process has gone.

        Its `with` block then ends nothing. Continue it with `client.run(..., resumes=run.id)`.
        If it has suspended calls or durable waits, it needs no `reason`: it waits for those.
        """
        if self._ended:
            return
        context, control = self._context, self._context.control
        if control is not None and control.cancelled:
            self.end(control.cancellation())
            return
        if context.claim is not None:
            context.claim._settle()
        if control is not None:
            control.close(cancelled=False)
            # No code is running that could obey a command.
            context.send("run_start", {"controls": []})
        if reason is not None or not context.lasting_waits:
            Wait(context, reason, as_id(tool_call_id), None, ask, options, answerable=False)
        for on_pause in list(context.lasting_waits.values()):
            on_pause()
        self._ended = context.ended = context.paused = True

    def _close(self, error: BaseException | str | None) -> None:
        context = self._context
        context.ended = True
        context.when_idle = None
        if context.claim is not None:
            context.claim._settle()
        if isinstance(error, SystemExit):
            error = None if error.code in (0, None) else f"exited with {context.text(error.code)}"
        status = "completed"
        cancelled = is_cancellation(error)
        if context.control is not None:
            cancelled = context.control.close(cancelled)
        if cancelled:
            status = "cancelled"
        elif error is not None:
            status = "failed"
            context.send("error.fatal", {"error": error_text(error)}, self._start)
        if status != "failed" or self.outcome is not None:
            payload = {"status": status, "outcome": context.text(self.outcome)}
            context.send("run_end", payload, self._start)
