"""Keeps a secret that a person put in a call's arguments out of what the agent then reports.

Masking may not know the new secret's format, but the edit says where it is.
"""

from msgspec.structs import replace

from hub.engine.context import FoldContext
from hub.engine.state import ToolCall
from hub.ingest.masking.redact import MASK
from hub.wire.events import CommandResultPayload, ToolStart


def mask_start(ctx: FoldContext, call: ToolCall, start: ToolStart) -> ToolStart:
    """The start that lets an edited call run, as viewers may see it."""
    args = start.payload.args
    if not call.edited_secrets or start.payload.pending or not isinstance(args, dict):
        return start
    ctx.tracker.changes.secret_in_log = True
    shown = {name: MASK if name in call.edited_secrets else args[name] for name in args}
    return replace(start, payload=replace(start.payload, args=shown))


def withhold_reason(ctx: FoldContext, result: CommandResultPayload) -> None:
    """Validators quote what they refuse, whole or in part, so only the arguments' names stay."""
    command = ctx.commands.awaiting_result(result.command_id)
    if command is None or not command.args or not result.reason:
        return
    if MASK not in repr(command.args):
        return
    named = [name for name in command.args if name in result.reason]
    about = f", which names {', '.join(named)}," if named else ""
    result.reason = f"its reason{about} is left out, since it may quote the new secret"
    ctx.tracker.changes.secret_in_log = True
