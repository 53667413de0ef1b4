"""Decides whether an open call may run: no block denies it, and it has any approval that it needs.

Blocks are checked last, after every wait, so one that arrives during a wait still stops the call.
A call that is refused has ended as denied.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from hub.client._control.current import current_task
from hub.client._control.run_control import Denied
from hub.client._encoding.arguments import Arguments
from hub.client._reporting.approval import Approval, Blocked, blocked
from hub.client._reporting.ask import DEFAULT_TIMEOUT, Answer, Edit, Question
from hub.client._reporting.calls import ToolCall
from hub.client._reporting.model_calls import ModelCall
from hub.wire.blocks import DENIED_BY_A_BLOCK, HeldBlock

_YES = Answer(True)
_OPENED_TOO_EARLY = Answer(False, "it came to need approval just as it began; call it again")
_NEVER_ENTERED = (
    "a call that a block makes need approval ran without it. In a task, only a call's `with` or "
    "`async with` block can wait for approval"
)


def refusal(call: ModelCall | ToolCall, answer: Answer) -> Denied:
    """What to raise for a call that was refused."""
    name = call._name or "the model call"
    what, why = "denied", answer.text
    if isinstance(answer, Blocked):
        what, why = DENIED_BY_A_BLOCK, answer.comment
    return Denied(f"{name} was {what}" + (f": {why}" if why else ""))


def admit(
    call: ModelCall | ToolCall,
    *,
    needs_approval: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
    edit: Edit | None = None,
) -> Answer:
    """Whether a call may run now. It asks a person once, if a block or the caller wants that.

    With `edit`, they may replace a tool's arguments. It gets those, raises if they are not valid,
    and returns all of the call's arguments. The wait stays open after an edit that is refused.
    """
    block, control = call._block(), call._context.control
    answer = _answer_without_asking(call, block, needs_approval)
    if answer is not None:
        return _obeyed(call, answer)
    with _ending_on_error(call):
        approval = _approval(call, block)
        with _question(call, approval, timeout, edit) as question:
            answer = question.answer()
        if answer and control is not None:
            control.checkpoint()
        answer = approval.confirm(answer)
        _show_edit(call, answer, question)
    call._approved = answer.ok
    return _obeyed(call, answer)


async def admit_async(
    call: ModelCall | ToolCall,
    *,
    needs_approval: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
    edit: Edit | None = None,
) -> Answer:
    """`admit`, for a task."""
    block, control = call._block(), call._context.control
    answer = _answer_without_asking(call, block, needs_approval)
    if answer is not None:
        return _obeyed(call, answer)
    with _ending_on_error(call):
        approval = _approval(call, block)
        with _question(call, approval, timeout, edit) as question:
            answer = await question.answer_async()
        if answer and control is not None:
            await control.checkpoint_async()
        answer = approval.confirm(answer)
        _show_edit(call, answer, question)
    call._approved = answer.ok
    return _obeyed(call, answer)


class Admission:
    """Admits a call by itself, as it is opened, and raises `Denied` if it may not run.

    In a task, waiting for a person is left to the call's block, which may be an `async with`.
    """

    def __init__(self, call: ModelCall | ToolCall) -> None:
        self._call = call
        self._owes_approval = False

    def on_open(self) -> None:
        if current_task() is None:
            self.require()
            return
        block = self._call._block()
        if block is not None and block.effect != "ask":
            self._raise_unless(_obeyed(self._call, blocked(block)))
        self._owes_approval = block is not None
        self._call._admission = self

    def require(self) -> None:
        self._raise_unless(admit(self._call))

    async def require_async(self) -> None:
        self._raise_unless(await admit_async(self._call))

    def skip(self) -> None:
        """The call has ended, and its block was never entered."""
        if self._owes_approval:
            sender = self._call._context.sender
            sender.blocks.limit(("deny_tool", "deny_model"))
            sender.warn(_NEVER_ENTERED)

    def _raise_unless(self, answer: Answer) -> None:
        if not answer:
            raise refusal(self._call, answer)


def _answer_without_asking(
    call: ModelCall | ToolCall, block: HeldBlock | None, needs_approval: bool
) -> Answer | None:
    if block is not None and block.effect != "ask":
        return blocked(block)
    if call._approved:
        return _YES
    if needs_approval:
        return None
    if block is None:
        return _YES
    # Nobody could see all that they would approve, since the call was not shown exactly.
    return _OPENED_TOO_EARLY if isinstance(call, ToolCall) and not call._exact else None


def _approval(call: ModelCall | ToolCall, block: HeldBlock | None) -> Approval:
    what = call._name if isinstance(call, ToolCall) else f"a call of {call._name or 'a model'}"
    why = f": {block.comment}" if block is not None and block.comment else ""
    return Approval(call, f"approve {what}{why}")


def _question(
    call: ModelCall | ToolCall, approval: Approval, timeout: float | None, edit: Edit | None
) -> Question:
    about = call._tool_call_id
    return Question(call._context, "approval", approval.reason, None, about, timeout, edit)


def _show_edit(call: ModelCall | ToolCall, answer: Answer, question: Question) -> None:
    """The hub shows the edit on the call by itself. A later approval is for those arguments."""
    if answer and answer.args and isinstance(call, ToolCall) and call._arguments is not None:
        limits = call._context.sender.value_bytes, call._context.sender.input_bytes
        call._arguments = Arguments(question.final_args, *limits, exact=True)


def _obeyed(call: ModelCall | ToolCall, answer: Answer) -> Answer:
    if not answer:
        call.deny(answer.text)
    return answer


@contextmanager
def _ending_on_error(call: ModelCall | ToolCall) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        call.end(error)
        raise
