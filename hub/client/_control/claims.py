"""A worker's hold on the answers to one run's durable waits.

The hub gives a claim to one process. That process settles it when the calls that were asked about
have ended, or else when the run does. If it dies before then, the hub shows the answers as stuck.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

from hub.client._encoding.digests import CallDigests
from hub.client._encoding.events import WITHHELD, Json
from hub.client._encoding.values import describe

_Settle = Callable[[Json, str, str | None, Json | None], None]

CHANGED = "the call is no longer the one that was approved"
_ENDED = (
    "This call has already run, but its result was lost with the process that ran it. "
    "It was not run again."
)
_current: ContextVar["Claim | None"] = ContextVar("hub.client.claim", default=None)


class Suspended(Exception):
    """A call needs a durable approval, so its run is left waiting. Let it leave the run's block."""


@dataclass
class DurableAnswer:
    """True if it was approved or answered. `args` are the arguments that the person replaced."""

    # The id that the wait was opened with.
    id: str
    tool_call_id: str | None
    ok: bool
    text: str | None
    args: dict[str, Any]
    by: str
    _frame: Json = field(repr=False)
    _digests: CallDigests = field(repr=False)
    # A worker that was lost has already run its call. It is then not `ok`, and `text` says why.
    call_ended: bool = False
    # Why it was not acted on. Set it to have the answer settled as refused.
    refusal: str | None = None

    def __bool__(self) -> bool:
        return self.ok

    def covers(self, tool: str, args: Any) -> bool:
        """Whether this is the call that was asked about, before any edit. If not, ask again."""
        is_same = self._frame.get("callDigest") in (None, self._digests.of(tool, args))
        self.refusal = None if is_same else CHANGED
        return is_same


class Claim:
    """In its `with` block, the first run that is opened for `agent` resumes the waiting one.

    An exception before then refuses the answers, so that people are asked again. `Suspended` ends
    the block quietly.
    """

    def __init__(
        self, frame: Json, digests: CallDigests, settle: _Settle, resume: Callable[[], object]
    ) -> None:
        """`settle` sends a result. `resume` opens and ends a run, for a block that opens none."""
        self.agent: str = frame["agent"]
        self.session_id: str | None = frame.get("sessionId")
        self.run_id: str = frame["runId"]
        self.labels: dict[str, str] = frame.get("labels", {})
        self.answers = [_answer(each, digests) for each in (frame, *frame.get("others", ()))]
        # Whether a worker was lost with it before, and may have done some of the work.
        self.is_offered_again = bool(frame.get("offers"))
        self._digests, self._send_result, self._resume = digests, settle, resume
        self._open_calls = {answer.tool_call_id for answer in self.answers}
        # Whether it is known that nothing has been done about its answers.
        self._is_untouched = None not in self._open_calls
        self._unused = [answer for answer in self.answers if answer.tool_call_id is not None]
        self._not_started = {answer.tool_call_id: answer for answer in self._unused if answer.ok}
        # Each is taken once and never released, which picks one winner among threads.
        self._resumed, self._settled = threading.Lock(), threading.Lock()

    @property
    def resumed(self) -> bool:
        """Whether a run has taken up this claim."""
        return self._resumed.locked()

    def answer_for(self, tool_call_id: str) -> DurableAnswer | None:
        return next((each for each in self.answers if each.tool_call_id == tool_call_id), None)

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        try:
            if not self.resumed and error is None:
                self._resume()
        finally:
            _current.reset(self._token)
        self._settle(None if self.resumed or error is None else self._describe(error))
        return isinstance(error, Suspended)

    def _take(self, tool: str, args: Any) -> DurableAnswer | None:
        """The answer about such a call. Each is given out once."""
        digest = self._digests.of(tool, args)
        for answer in list(self._unused):
            if answer._frame.get("callDigest") == digest:
                self._unused.remove(answer)
                return answer
        return None

    @property
    def _owes_a_call(self) -> bool:
        """Whether a call that was approved has yet to start."""
        owed = (answer.refusal is None for answer in list(self._not_started.values()))
        return any(owed) and not self._settled.locked()

    def _note_call(self, id: str, *, pending: bool, ended: bool) -> None:
        """A call of the resumed run has been announced, or has started or ended."""
        if not pending:
            self._not_started.pop(id, None)
        if id in self._open_calls:
            self._is_untouched = False
        if ended:
            self._open_calls.discard(id)
            if not self._open_calls:
                self._settle()

    def _describe(self, error: BaseException | str) -> str:
        """An error's message is content, and its type is not."""
        if isinstance(error, str):
            return error if self._digests.content else WITHHELD
        return describe(error) if self._digests.content else type(error).__name__

    def _settle(self, refusal: str | None = None, more: Json | None = None) -> None:
        if not self._settled.acquire(blocking=False):
            return
        for answer in self.answers:
            reason = refusal or answer.refusal
            self._send_result(answer._frame, "refused" if reason else "applied", reason, more)


def _answer(frame: Json, digests: CallDigests) -> DurableAnswer:
    has_ended = bool(frame.get("callEnded"))
    ok = frame["action"] != "deny" and not has_ended
    about = frame["waitId"], frame.get("toolCallId")
    said = _ENDED if has_ended else frame.get("text"), frame.get("args") or {}
    return DurableAnswer(*about, ok, *said, frame["by"], frame, digests, has_ended)


def current_claim() -> Claim | None:
    """The claim whose block the calling code is in."""
    return _current.get()


def take_up(agent: str, session_id: str | None) -> Claim | None:
    """The current claim, if a run that is opened like this is the one to resume."""
    claim = _current.get()
    if claim is None or claim.agent != agent or session_id not in (None, claim.session_id):
        return None
    return claim if claim._resumed.acquire(blocking=False) else None
