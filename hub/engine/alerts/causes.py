"""What an alert blames: a model or a tool, an error, or both."""

import msgspec

from hub.engine.state import Call, LlmCall, Run, ToolCall
from hub.parsing.errors import read_error
from hub.wire.alerts import Alert
from hub.wire.blocks import DENIED_BY_A_BLOCK

# The error of a call that failed and did not say why.
NO_WORDS = "failed"


class Cause(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its fields become the alert's fields of the same names."""

    model: str | None = None
    provider: str | None = None
    tool_name: str | None = None
    error: str | None = None
    fingerprint: str | None = None


def cause_of(call: Call | None, error: str | None = None) -> Cause:
    if isinstance(call, ToolCall):
        error = words_of(error, call.result)
    reason, fingerprint = read_error(error)[:2] if error else (None, None)
    if isinstance(call, LlmCall):
        return Cause(model_of(call), call.provider, None, reason, fingerprint)
    return Cause(None, None, call.name if call else None, reason, fingerprint)


def words_of(error: str | None, result: object) -> str | None:
    """A tool that only says that it failed often says why in its result."""
    if error == NO_WORDS and isinstance(result, str) and result.strip():
        return result
    return error


def model_of(call: LlmCall) -> str | None:
    """The model that was asked for. Only a call that works learns the dated name that answered."""
    return call.requested_model or call.model


def subject_of(about: Call | Cause | Alert) -> str | None:
    """One key for a tool or a model, or None if there is neither."""
    if isinstance(about, ToolCall):
        return "tool:" + about.name
    if isinstance(about, LlmCall):
        model = model_of(about)
    elif about.tool_name is not None:
        return "tool:" + about.tool_name
    else:
        model = about.model
    return "model:" + model if model else None


def was_stopped(run: Run, call: Call) -> bool:
    """Whether a call's error is a denial or a cancel, which says nothing of its tool or model."""
    if call.denied or comes_from_a_block(call.error):
        return True
    if isinstance(call, ToolCall):
        return call.cancelled or call.asked_to_stop
    return was_cancelled(run, call)


def was_cancelled(run: Run, call: Call) -> bool:
    """A call that a cancel cut short has not failed. Clients report it as the error `cancelled`."""
    actions = (command.action for command, _ in run.commands.values())
    return call.error == "cancelled" or "cancel" in actions


def comes_from_a_block(error: str | None) -> bool:
    """Whether an error is a blocked call's, passed on by the tools and runs around that call."""
    return error is not None and DENIED_BY_A_BLOCK in read_error(error).reason.lower()
