"""`livehub cancel`, `pause`, `resume`, `approve`, `deny`, `answer`, `offer` and `end`.

Each says what has really happened so far. A command that the agent has not confirmed is pending.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from hub.cli.display.terminal import confirmed, one_line, print_json, say
from hub.cli.display.waits import (
    call_of,
    open_waits,
    print_edits,
    print_whole,
    progress_of,
    subject_of,
)
from hub.cli.lookup import find_run
from hub.cli.options import AsJson, duration_ms
from hub.cli.remote import LOCAL, Remote, segment
from hub.client._reading.operator import send_once
from hub.client._transport.address import HubError
from hub.engine.runs.idleness import is_inferred
from hub.wire.base import InvalidInputError
from hub.wire.commands import CONTROL_FOR, NOT_ANSWERABLE, PROCESS_GONE, Action, Command, NewCommand
from hub.wire.history import RunDetail, ToolSpan, WaitSpan
from hub.wire.live import LIVE_STATUSES, RunSummary

_POLL_SECONDS = 0.05
_MAX_CHOICES = 10

RunName = Annotated[
    str, Parameter(help="An id from `livehub runs`, a runId, or an agent that has one live run.")
]
WaitId = Annotated[
    str | None,
    Parameter(help="Which wait, as `livehub show` names it. Without it, a terminal asks you."),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reporting:
    timeout: Annotated[str, Parameter(help="How long to wait for the agent to confirm.")] = "3s"
    json: AsJson = False


_USUAL = Reporting()


def cancel(
    run: RunName, /, *, call: str | None = None, how: Reporting = _USUAL, remote: Remote = LOCAL
) -> None:
    """Ask a run and its sub-agents to stop, or to give up one tool call.

    Parameters
    ----------
    call
        Give up only this call, by its toolCallId or its tool's name. The run goes on.
    """
    found = _run_that_takes(remote, run, "cancel" if call is None else "cancel_call")
    if call is None:
        _send(remote, found, NewCommand("cancel"), "stop", how)
    else:
        tool = _open_call(found, call)
        new = NewCommand("cancel_call", tool_call_id=tool.tool_call_id)
        _send(remote, found, new, f"give up {tool.tool_name}", how)


def pause(run: RunName, /, *, how: Reporting = _USUAL, remote: Remote = LOCAL) -> None:
    """Ask a run to hold before its next model or tool call."""
    _send(remote, _run_that_takes(remote, run, "pause"), NewCommand("pause"), "pause", how)


def resume(run: RunName, /, *, how: Reporting = _USUAL, remote: Remote = LOCAL) -> None:
    """Ask a paused run to go on."""
    _send(remote, _run_that_takes(remote, run, "resume"), NewCommand("resume"), "resume", how)


def approve(
    run: RunName,
    /,
    *,
    edits: Annotated[
        list[str] | None, Parameter(name="--set", negative=(), json_list=False)
    ] = None,
    wait_id: WaitId = None,
    how: Reporting = _USUAL,
    remote: Remote = LOCAL,
) -> None:
    """Approve what a run is waiting to do.

    Parameters
    ----------
    edits
        Replace an argument first, as NAME=VALUE. VALUE is JSON, unless the argument is text now.
    """
    _answer_wait(remote, run, "approve", wait_id, None, how, edits or ())


def deny(
    run: RunName,
    reason: str | None = None,
    *,
    wait_id: WaitId = None,
    how: Reporting = _USUAL,
    remote: Remote = LOCAL,
) -> None:
    """Refuse what a run is waiting to do, or decline its question.

    Parameters
    ----------
    reason
        Why, for the agent.
    """
    _answer_wait(remote, run, "deny", wait_id, reason, how)


def answer(
    run: RunName,
    text: str,
    /,
    *,
    wait_id: WaitId = None,
    how: Reporting = _USUAL,
    remote: Remote = LOCAL,
) -> None:
    """Answer a run's question.

    Parameters
    ----------
    text
        The answer. The agent gets it as you typed it.
    """
    _answer_wait(remote, run, "answer", wait_id, text, how)


def offer(command: str, /, *, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Let another worker take an answer that is stuck. The first may have acted on it already.

    Parameters
    ----------
    command
        The answer's id, as `livehub show` gives it.
    """
    offered = remote.request("POST", f"/api/commands/{segment(command)}/offer", Command)
    if json:
        print_json(offered)
    else:
        say(f"The answer to run {offered.run} waits for a worker again.")


def end(run: RunName, /, *, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Mark a run as interrupted, when its process is gone. One that lives is cancelled."""
    found = _run_that_takes(remote, run, "end")
    command = _post(remote, found, NewCommand("end"))
    if json:
        print_json(command)
    else:
        say(f"{_name(found)} is now interrupted in the hub. If its process is alive, it goes on.")


def _name(run: RunSummary) -> str:
    return f"Run {run.id} of {one_line(run.agent, 80)}"


def _run_that_takes(remote: Remote, name: str, action: Action) -> RunDetail:
    run = find_run(remote, name, by_agent=True, live=True)
    control = CONTROL_FOR.get(action)
    # A run that only seemed to have ended may go on, so it can still be stopped.
    may_go_on = is_inferred(run.end_reason) and control in ("cancel", "pause")
    if run.status not in (*LIVE_STATUSES, "lost") and not may_go_on:
        raise InvalidInputError(f"{_name(run)} has already ended: it is {run.status}.")
    if control and control not in run.controls:
        offers = f"only {', '.join(run.controls)}" if run.controls else "no controls"
        hint = f" If its process is gone, use `livehub end {run.id}`." if action == "cancel" else ""
        raise InvalidInputError(f"{_name(run)} does not offer {control}: it has {offers}.{hint}")
    return run


def _open_call(run: RunDetail, name: str) -> ToolSpan:
    calls = [call for call in run.calls if isinstance(call, ToolSpan) and call.outcome is None]
    named = [call for call in calls if call.tool_call_id == name]
    named = named[:1] or [call for call in calls if call.tool_name == name]
    if len(named) == 1:
        return named[0]
    choices = [f"{call.tool_call_id} ({call.tool_name})" for call in named or calls]
    problem = f"has {'several open calls' if named else 'no open call'} named {name!r}"
    raise _choose(run, problem, "--call", choices)


def _choose(run: RunDetail, problem: str, flag: str, choices: list[str]) -> InvalidInputError:
    listed = ", ".join(one_line(choice, 200) for choice in choices[:_MAX_CHOICES])
    more = f", and {len(choices) - _MAX_CHOICES:,} more" if len(choices) > _MAX_CHOICES else ""
    advice = f" Give {flag} one of: {listed}{more}." if choices else ""
    return InvalidInputError(f"{_name(run)} {problem}.{advice}")


def _open_wait(run: RunDetail, action: Action, wait_id: str | None) -> WaitSpan:
    """A wait with an answer on its way still counts, or a repeated command would take the next."""
    waits = open_waits(run)
    chosen = [wait for wait in waits if wait_id in (None, wait.wait_id)]
    chosen = [wait for wait in chosen if wait.answerable] or chosen
    if len(chosen) != 1:
        problem = "has several open waits" if chosen else "has no open wait"
        problem += "" if wait_id is None else f" with the id {wait_id!r}"
        choices = [f"{wait.wait_id} ({subject_of(run, wait)})" for wait in chosen or waits]
        raise _choose(run, problem, "--wait-id", choices)
    (wait,) = chosen
    if (wait.ask, action) == ("question", "approve"):
        raise InvalidInputError(f"{_name(run)} asks a question: use `livehub answer`.")
    if (wait.ask, action) == ("approval", "answer"):
        raise InvalidInputError(f"{_name(run)} asks for approval: use `livehub approve` or `deny`.")
    return wait


def _answer_wait(
    remote: Remote,
    name: str,
    action: Action,
    wait_id: str | None,
    text: str | None,
    how: Reporting,
    edits: Sequence[str] = (),
) -> None:
    run = _run_that_takes(remote, name, action)
    wait = _open_wait(run, action, wait_id)
    args = _read_edits(call_of(run, wait), edits)
    if wait_id is None:
        _confirm(remote, run, wait, action, args)
    new = NewCommand(action, wait_id=wait.wait_id, text=text, args=args or None)
    _send(remote, run, new, f"{action} {one_line(subject_of(run, wait), 300)}", how)


def _read_edits(call: ToolSpan | None, edits: Sequence[str]) -> dict[str, Any]:
    """Text stays text, so that a postcode does not become a number."""
    before = call.args if call is not None and isinstance(call.args, dict) else {}
    args: dict[str, Any] = {}
    for edit in edits:
        name, equals, text = edit.partition("=")
        if not (name and equals):
            raise InvalidInputError(f"--set takes NAME=VALUE, not {edit!r}.")
        try:
            args[name] = text if isinstance(before.get(name), str) else msgspec.json.decode(text)
        except msgspec.DecodeError:
            examples = '12, true, "text" or [1, 2]'
            raise InvalidInputError(f"--set: {name} must be JSON, such as {examples}.") from None
    return args


def _confirm(
    remote: Remote, run: RunDetail, wait: WaitSpan, action: Action, args: dict[str, Any]
) -> None:
    """The wait that is open now may not be the one that the person looked at, so show it."""
    if not wait.answerable:
        raise InvalidInputError(
            f"{_name(run)}: {PROCESS_GONE if wait.process_gone else NOT_ANSWERABLE}."
        )
    if action == "approve" and wait.approve_refusal:
        raise InvalidInputError(f"{_name(run)}: {wait.approve_refusal}.")
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InvalidInputError(
            f"Without a terminal, {action} needs --wait-id. "
            f"`livehub show {run.id}` prints each wait whole, with its id."
        )
    say(f"{_name(run)} is waiting:", stderr=True)
    print_whole(remote, run, wait, stderr=True)
    print_edits(args, stderr=True)
    if not confirmed(f"{action.capitalize()} this?"):
        raise InvalidInputError("Nothing was sent.")


def _post(remote: Remote, run: RunDetail, new: NewCommand) -> Command:
    post = partial(remote.request, "POST", f"/api/runs/{segment(run.id)}/commands", Command)
    return send_once(new, post, f"see `livehub show {run.id}`")


def _send(remote: Remote, run: RunDetail, new: NewCommand, what: str, how: Reporting) -> None:
    seconds = duration_ms("--timeout", how.timeout) / 1000
    command = _post(remote, run, new)
    deadline = time.monotonic() + seconds
    try:
        while command.state == "pending" and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            command = remote.get(f"/api/commands/{segment(command.id)}", Command)
        status = remote.get(f"/api/runs/{segment(run.id)}", RunSummary).status
    except HubError as error:
        raise HubError(f"The hub took the command, but its result is unknown. {error}") from error
    failed = command.state in ("refused", "expired")
    if how.json:
        print_json(command)
    else:
        reason = f" ({one_line(command.reason, 300)})" if command.reason else ""
        say(f"{command.state.capitalize()}{reason}: {what}", stderr=failed)
        print_edits(command.args, stderr=failed)
        is_pending = command.state == "pending"
        if is_pending and command.durable:
            say(f"{_name(run)} is {status}. {progress_of(command)}")
        else:
            unconfirmed = ", and has not confirmed it yet" if is_pending else ""
            say(f"{_name(run)} is {status}{unconfirmed}.", stderr=failed)
    if failed:
        sys.exit(1)
