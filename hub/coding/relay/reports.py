"""What a relay tells the hub beside a coding agent's own hooks.

Each observation is shaped like a hook payload, with one of these as its `hook_event_name`.
"""

# The agent's process is alive. Sent every `HEARTBEAT_MS`.
HEARTBEAT = "livehub.heartbeat"
HEARTBEAT_MS = 5000
# The process has gone without ending its session.
EXITED = "livehub.exited"
# The agent is back at its prompt, so no stop hook can make it go on. Has `last_assistant_message`.
IDLE = "livehub.idle"
# No permission prompt is showing any more.
GRANTED = "livehub.granted"
# A process for the `command` of a tool call has appeared, or has gone.
COMMAND_STARTED = "livehub.command_started"
COMMAND_EXITED = "livehub.command_exited"
# The person stopped the turn, or it failed with `error`.
CANCELLED = "livehub.cancelled"
FAILED = "livehub.failed"
# The agent has given the session the title in `message`.
TITLED = "livehub.titled"
# A hook is holding the wait `wait_id` open for an answer from the hub, or is no longer. A
# `PermissionRequest` that has a `wait_id` says the first by itself.
HELD = "livehub.held"
RELEASED = "livehub.released"
# That hook was given the command `command_id`, with its `action` and its text as `message`. With
# an `error`, it was not.
ANSWERED = "livehub.answered"
# The relay has saved a new set of blocks. Like every request, this one names their version.
BLOCKS_SAVED = "livehub.blocks_saved"
