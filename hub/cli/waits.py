"""What a run is waiting for, as a person needs to see it before they answer."""

import shlex

import msgspec

from hub.cli.terminal import console, json_line, one_line, print_heading, say
from hub.wire.history import RunDetail, ToolSpan, WaitSpan


def is_pause(wait_id: str | None, ask: str | None) -> bool:
    return ask is None and (wait_id or "").startswith("pause")


def open_waits(run: RunDetail) -> list[WaitSpan]:
    """Those that want an answer."""
    return [w for w in run.waits if w.outcome is None and not is_pause(w.wait_id, w.ask)]


def subject_of(run: RunDetail, wait: WaitSpan) -> str:
    """The call that a wait holds up, else its reason."""
    if (call := _call_of(run, wait)) is None or wait.ask == "question":
        return wait.reason or "its wait"
    args = "" if call.args is None else msgspec.json.encode(call.args).decode()
    return f"{call.tool_name} {args}".rstrip()


def print_open_waits(run: RunDetail) -> None:
    """Nothing is shortened here, since a person may approve what they read."""
    answered = {c.wait_id: c for c in run.commands if c.state == "pending"}
    for wait in open_waits(run):
        print_heading(f"Waiting for {'approval' if wait.ask == 'approval' else 'an answer'}")
        if wait.reason:
            say(wait.reason)
        if (call := _call_of(run, wait)) is not None:
            args = json_line(call.args, indent=2).decode().rstrip()
            console().print(f"{one_line(call.tool_name)} {args}", soft_wrap=True)
        for option in wait.options or ():
            say(f"- {option}")
        if command := answered.get(wait.wait_id):
            say(f"{command.by} has sent {command.action}, and the agent has not confirmed it yet.")
        elif "answer" not in run.controls:
            say("This run takes no answers from the hub.")
        elif not wait.answerable:
            say("Answer this one where the agent runs.")
        else:
            verb = "answer {} TEXT" if wait.ask == "question" else "approve {}"
            which = f"--wait-id={shlex.quote(wait.wait_id or '')}"
            say(f"Run `livehub {verb.format(run.id)} {which}`, or `livehub deny`.")


def _call_of(run: RunDetail, wait: WaitSpan) -> ToolSpan | None:
    calls = (call for call in run.calls if isinstance(call, ToolSpan) and call.outcome is None)
    named = [call for call in calls if call.tool_call_id == wait.tool_call_id]
    # Parallel branches may use one id.
    return min(named, key=lambda call: call.branch != wait.branch, default=None)
