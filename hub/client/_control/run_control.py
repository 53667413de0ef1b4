"""One run's side of the hub's commands.

Every command gets one result, and `applied` is sent only once it has taken effect: a cancel when
the run has ended, a pause when code is being held. Commands arrive on the sender's thread, which
changes state here and never waits for the agent.
"""

import os
import weakref
from collections.abc import Callable, Collection
from typing import Any, Protocol

from hub.client._control.current import current_task
from hub.client._control.interrupt import Scope, TaskScope
from hub.client._control.monitor import Monitor
from hub.client._encoding.events import Json, now_ms

CONTROLS = ("cancel", "cancel_call", "pause", "answer")
_NOT_INTERRUPTIBLE = "the call blocks its thread, and cannot be interrupted"
_CANNOT_HOLD = "holding would block the event loop; open the run's calls with `async with`"


class RunCancelled(BaseException):
    """The run was cancelled from the hub. Like `CancelledError`, it passes `except Exception`."""


class CallCancelled(Exception):
    """One tool call was given up from the hub. The run goes on, so tell the model."""


class Denied(Exception):
    """A call was blocked, or needed approval and did not get it. It never ran."""


class OpenQuestion(Protocol):
    tool_call_id: str | None

    def handle(self, command: Json) -> None: ...
    def give_up(self, reason: str) -> None: ...


class RunControl:
    """`automatic` makes opening a call, and each token, a place where the run stops or holds."""

    def __init__(
        self, context: Any, offered: Collection[str], automatic: bool, parent: "RunControl | None"
    ) -> None:
        self.offered = tuple(name for name in CONTROLS if name in offered or name == "answer")
        self.automatic = automatic
        self.monitor = Monitor()
        self.questions: dict[str, OpenQuestion] = {}
        self.cancelled = self.paused = self.closed = False
        # A framework's own way to stop, and whether it was used.
        self.on_cancel: Callable[[], object] | None = None
        self.framework_told = False
        self._context = context
        self._commands = context.sender.commands
        # Each open scope, and the id of the tool call that it is for.
        self._scopes: dict[Scope, str | None] = {}
        self._children: weakref.WeakValueDictionary[int, RunControl] = weakref.WeakValueDictionary()
        self._pending: list[Json] = []
        # Ids are used again. These times, taken just before each start, tell the uses apart.
        self._opened_at = now_ms()
        self._calls_opened_at: dict[str, float] = {}
        # The interrupted tool calls, and whether each goes on in a thread.
        self._given_up: dict[str | None, bool] = {}
        self._stopped = self._abandoned = self._holds_async = False
        self._pause_wait: tuple[Json, int] | None = None
        self._commands.runs[context.meta["runId"]] = self
        if parent is not None and "cancel" in self.offered:
            parent._children[id(self)] = self
            self.cancelled = parent.cancelled

    # The sender's thread

    def handle(self, command: Json) -> None:
        action = command["action"]
        needs = {"resume": "pause", "approve": "answer", "deny": "answer"}.get(action, action)
        with self.monitor.lock:
            if self._is_about_an_earlier(command):
                about = "call" if action == "cancel_call" else "run"
                self.settle(command, "refused", f"the {about} has ended, and another has its id")
                return
            if self.closed:
                self._commands.settle_late(command)
            elif needs not in self.offered:
                self.settle(command, "refused", f"the run does not offer {action}")
            elif needs == "answer":
                self._answer(command)
            elif action == "resume":
                self._resume(command)
            else:
                self._pending.append(command)
                if action == "pause":
                    self._pause()
                elif action == "cancel_call":
                    self._cancel_call(command.get("toolCallId"))
        if action == "cancel" and needs in self.offered:
            self._cancel()
        self.monitor.notify()

    def _is_about_an_earlier(self, command: Json) -> bool:
        start: float | None = command.get("startWallClockMs")
        if start is None:
            return False
        if command["action"] == "cancel_call":
            return start < self._calls_opened_at.get(command["toolCallId"], 0)
        return start < self._opened_at

    def settle(self, command: Json, status: str, reason: str | None = None) -> None:
        self._commands.settle(command, status, reason)

    def _settle_pending(
        self, action: str, status: str, reason: str | None = None, call: str | None = None
    ) -> None:
        for command in list(self._pending):
            if command["action"] == action and call in (None, command.get("toolCallId")):
                self._pending.remove(command)
                self.settle(command, status, reason)

    def _answer(self, command: Json) -> None:
        if (question := self.questions.get(command.get("waitId", ""))) is not None:
            question.handle(command)
        else:
            self.settle(command, "refused", "the agent is not waiting for the hub to answer this")

    def _pause(self) -> None:
        self.paused = True
        if self._pause_wait is not None:
            self._settle_pending("pause", "applied")

    def _resume(self, command: Json) -> None:
        if self.paused:
            self.settle(command, "applied")
            self._end_pause("it was resumed before it had paused")
        else:
            self.settle(command, "refused", "the run is not paused")

    def _end_pause(self, reason: str) -> None:
        self.paused = False
        self._settle_pending("pause", "refused", reason)
        if self._pause_wait is not None:
            self._context.send("wait_end", *self._pause_wait)
            self._pause_wait = None

    def _cancel_call(self, id: str | None) -> None:
        scopes = [scope for scope, call in self._scopes.copy().items() if id and call == id]
        asking = [each for each in self.questions.values() if id and each.tool_call_id == id]
        if id not in self._context.open_tools:
            self._settle_pending("cancel_call", "refused", "the call has ended", id)
        elif scopes:
            scopes[-1].interrupt()
        elif asking:
            self._settle_pending("cancel_call", "applied", None, id)
            for question in asking:
                question.give_up("the call was cancelled")
        else:
            self._settle_pending("cancel_call", "refused", _NOT_INTERRUPTIBLE, id)

    def _cancel(self) -> None:
        with self.monitor.lock:
            if self.cancelled or self.closed:
                return
            self.cancelled = True
            self._end_pause("the run was cancelled")
            for scope in self._scopes.copy():
                if self.on_cancel is not None and isinstance(scope, TaskScope):
                    scope.inspect()
                else:
                    scope.interrupt()
        self.tell_framework()
        self.monitor.notify()
        # The hub sends children the command too, but may not have heard of the newest yet.
        for reference in self._children.valuerefs():
            if (child := reference()) is not None:
                child._cancel()

    def tell_framework(self) -> None:
        with self.monitor.lock:
            stop = self.on_cancel if self.cancelled and not self.framework_told else None
            self.framework_told |= stop is not None
        try:
            if stop is not None:
                stop()
        except Exception as error:
            self._context.sender.warn(f"the framework could not cancel a run: {error!r}")

    # The agent's threads and tasks

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            task = current_task()
            for scope in self._scopes.copy():
                # This task is stopping now. Cancelling it as well would interrupt its clean-up.
                if isinstance(scope, TaskScope) and scope.task is task:
                    scope.armed = False
            raise self.cancellation()

    def cancellation(self) -> RunCancelled:
        self._stopped = True
        return RunCancelled("the run was cancelled from the hub")

    def checkpoint(self) -> None:
        if self.paused and current_task() is None:
            self.monitor.wait(self._may_go_on)
        self.pass_without_holding()
        self.raise_if_cancelled()

    def hold_thread(self) -> None:
        if self.paused:
            self.monitor.wait(self._may_go_on)
        self.raise_if_cancelled()

    def pass_without_holding(self) -> None:
        """Refuse a pause that this run could obey only by freezing every task on its loop."""
        if self.paused and not self._holds_async and current_task() is not None:
            with self.monitor.lock:
                self._end_pause(_CANNOT_HOLD)

    def before_call(self) -> None:
        """In a task, holding is left to the `async with` that may follow."""
        if self.automatic and current_task() is None:
            self.checkpoint()
        elif self.automatic:
            self.raise_if_cancelled()

    async def checkpoint_async(self) -> None:
        self._holds_async = True
        if self.paused:
            await self.monitor.wait_async(self._may_go_on)
        self.raise_if_cancelled()

    def _may_go_on(self) -> bool:
        with self.monitor.lock:
            if not self.paused or self.cancelled or self.closed:
                return True
            if self._pause_wait is None:
                ids = {"waitId": f"pause-{os.urandom(6).hex()}"}
                start = self._context.send("wait_start", {**ids, "reason": "Paused"})
                self._pause_wait = ids, start
                self._settle_pending("pause", "applied")
            return False

    def open_scope(self, scope: Scope, tool_call_id: str | None) -> None:
        self._scopes[scope] = tool_call_id
        # A cancel that came a moment ago has not seen this scope.
        if self.cancelled and self.on_cancel is None:
            scope.interrupt()

    def close_scope(self, scope: Scope, error: BaseException | None) -> BaseException | None:
        """What to raise in place of `error`, if a command has caused it."""
        id = self._scopes.pop(scope, None)
        ours = scope.close(error)
        if error is not None and (scope.interrupted or self.cancelled):
            self._abandoned |= scope.blocking and self.cancelled
            self._stopped |= scope.interrupted and self.cancelled
            if id is not None:
                self._given_up[id] = scope.blocking
        if not ours:
            return None
        if self.cancelled:
            return self.cancellation()
        if scope.blocking:
            return CallCancelled("the call was abandoned, and may still take effect")
        return CallCancelled("the call was cancelled before it finished")

    def call_starting(self, id: str) -> None:
        with self.monitor.lock:
            self._calls_opened_at[id] = now_ms()

    def call_ending(self, id: str) -> None:
        with self.monitor.lock:
            self._calls_opened_at.pop(id, None)
            if id in self._given_up:
                reason = "abandoned" if self._given_up.pop(id) else None
                self._settle_pending("cancel_call", "applied", reason, id)
            elif self._pending:
                self._settle_pending("cancel_call", "refused", "the call ended first", id)

    def close(self, cancelled: bool) -> bool:
        """Settle what is pending as the run ends. Returns whether it ends as cancelled."""
        with self.monitor.lock:
            cancelled |= self._stopped or self.framework_told
            self.closed = True
            scopes = self._scopes.copy()
            stopping = {id for each, id in scopes.items() if each.stopping and not each.blocking}
            left_behind = self._abandoned or set(self._context.open_tools) - stopping
            if cancelled:
                self._settle_pending("cancel", "applied", "abandoned" if left_behind else None)
            self._end_pause("the run ended first")
            for action in ("cancel", "cancel_call"):
                self._settle_pending(action, "refused", "the run ended first")
            for question in list(self.questions.values()):
                question.give_up("the run has ended")
            self._commands.run_ended(self._context.meta["runId"], self, cancelled)
        self.monitor.notify()
        return cancelled

    def release(self) -> None:
        """The client has closed, so no command can end a pause any more."""
        with self.monitor.lock:
            self._end_pause("the client has closed")

    def abandon_after_fork(self) -> None:
        """Commands go to the parent process. The lock may be held, so it is not touched."""
        self._context.control = None
