"""A run: how it is named and placed under its parent, and how it ends or is left waiting."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from hub.client._control.claims import Claim, take_up
from hub.client._control.run_control import CONTROLS, RunControl
from hub.client._encoding.events import Json, as_id
from hub.client._reporting.boundaries import (
    Boundary,
    Enclosing,
    RunContext,
    enclosing,
    error_text,
    is_cancellation,
)
from hub.client._reporting.calls import (
    ToolCall,
    Wait,
    open_durable_wait,
)
from hub.client._reporting.opener import Opener, new_id
from hub.client._reporting.remote import MAX_LABELS, Parent
from hub.client._transport.emitter import Emitter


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
        call: tuple[str, Any] | None = None,
    ) -> None:
        """Open a durable `approval` or `question`. The run then pauses in place of completing.

        From then on it can be answered, and a worker gets the answer under `id`: see `Client.work`.
        `call` is the tool and the arguments that the answer `covers`, if it is about a call.
        """
        if not self._ended:
            more = {"callDigest": self._emitter.digests.of(*call)} if call else {}
            open_durable_wait(self._context, reason, None, id, ask, options, more)
            self._has_asked_later = True

    def end(self, error: BaseException | str | None = None) -> None:
        # An integration says for itself when its run pauses.
        if self._admits_calls and self._has_asked_later and error is None:
            self.pause()
        elif error is not None and not (self._admits_calls and self._ask_again(error)):
            self._leave_stuck(error)
        super().end(error)

    def _ask_again(self, error: BaseException | str) -> bool:
        """Go back to waiting, if it was resumed with answers that it has yet to act on."""
        claim = self._context.claim
        return (
            claim is not None and claim._is_untouched and self._hand_back(claim, error, "askAgain")
        )

    def _leave_stuck(self, error: BaseException | str) -> None:
        """A checkpoint may hold the answers by now, so a new one, even a no, might not count."""
        claim = self._context.claim
        if claim is not None and claim._owes_a_call:
            self._hand_back(claim, error, "stuck")

    def _hand_back(self, claim: Claim, error: BaseException | str, flag: str) -> bool:
        if self._ended or self.cancelled or self._context.lasting_waits:
            return False
        claim._settle(claim._describe(error), {flag: True})
        self._leave()
        return True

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
        self._leave()
        if reason is not None or not context.lasting_waits:
            Wait(context, reason, as_id(tool_call_id), None, ask, options, answerable=False)
        for on_pause in list(context.lasting_waits.values()):
            on_pause()

    def _leave(self) -> None:
        """Let go of the run without ending it."""
        context = self._context
        if context.control is not None:
            context.control.close(cancelled=False)
            # No code is running that could obey a command.
            context.send("run_start", {"controls": []})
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
