"""What a run is waiting for, as a person needs to see it before they answer."""

import shlex
from typing import Any

import msgspec

from hub.cli.display.terminal import console, one_line, print_heading, revealed, say
from hub.cli.remote import Remote, segment
from hub.wire.commands import PROCESS_GONE, Command
from hub.wire.history import RunDetail, ToolSpan, WaitSpan


def open_waits(run: RunDetail) -> list[WaitSpan]:
    """Those that want an answer."""
    return [wait for wait in run.waits if wait.outcome is None and not wait.pause]


def subject_of(run: RunDetail, wait: WaitSpan) -> str:
    """The call that a wait holds up, else its reason."""
    call = call_of(run, wait)
    if call is None or wait.ask == "question":
        return wait.reason or "its wait"
    args = "" if call.args is None else msgspec.json.encode(call.args).decode()
    return f"{call.tool_name} {args}".rstrip()


def print_open_waits(remote: Remote, run: RunDetail) -> None:
    answered = {c.wait_id: c for c in run.commands if c.state == "pending"}
    for wait in open_waits(run):
        print_heading(f"Waiting for {'approval' if wait.ask == 'approval' else 'an answer'}")
        print_whole(remote, run, wait)
        which = f"--wait-id={shlex.quote(wait.wait_id or '')}"
        command = answered.get(wait.wait_id)
        print_edits(command.args if command else None)
        if command and command.durable:
            say(f"{command.by} has sent {command.action}. {progress_of(command)}")
        elif command:
            say(f"{command.by} has sent {command.action}, and the agent has not confirmed it yet.")
        elif wait.process_gone:
            say(f"{PROCESS_GONE.capitalize()}. `livehub end {run.id}` ends the run.")
        elif "answer" not in run.controls:
            say("This run takes no answers from the hub.")
        elif not wait.answerable:
            say("Answer this one where the agent runs.")
        elif wait.approve_refusal:
            say(f"Run `livehub deny {run.id} {which}`: {wait.approve_refusal}.")
        else:
            verb = "answer {} TEXT" if wait.ask == "question" else "approve {}"
            say(f"Run `livehub {verb.format(run.id)} {which}`, or `livehub deny`.")


def progress_of(command: Command) -> str:
    """How far the pending answer to a durable wait has got."""
    advice = f"run `livehub offer {command.id}`."
    if command.stuck and command.reason is not None:
        return f"Its worker failed: {one_line(command.reason, 200)}. To try again, {advice}"
    if command.claimed_by is None and command.stuck:
        return f"The answer is from a restored backup. If no worker has acted on it, {advice}"
    if command.claimed_by is None:
        return "The answer waits for a worker."
    worker = f"The worker {one_line(command.claimed_by, 80)}"
    if not command.stuck:
        return f"{worker} has taken the answer."
    return f"{worker} took the answer, and went silent. If it did not act on it, {advice}"


def print_edits(args: dict[str, Any] | None, *, stderr: bool = False) -> None:
    if args:
        out = console(stderr=stderr)
        text = f"Edited to {msgspec.json.encode(args).decode()}"
        print(revealed(text, out.encoding), file=out.file, flush=True)


def print_whole(remote: Remote, run: RunDetail, wait: WaitSpan, *, stderr: bool = False) -> None:
    """Nothing is shortened or hidden here, since a person may approve what they read."""
    path, call = f"/api/runs/{segment(run.id)}", call_of(run, wait)
    # A very large run comes with previews in place of its largest values.
    if call is not None and call.previewed:
        call = remote.get(f"{path}/calls/{call.n}", ToolSpan)
    if wait.previewed:
        later = remote.get(path, RunDetail, after=wait.n - 1).waits
        wait = next(each for each in later if each.n == wait.n)
    # The bar keeps the agent's own lines from passing for the call.
    lines = [f"| {line}" for line in wait.reason.split("\n")] if wait.reason else []
    if call is not None:
        args = msgspec.json.format(msgspec.json.encode(call.args), indent=2).decode()
        lines.append(f"{_on_one_line(call.tool_name)} {args}")
    lines += [f"- {_on_one_line(option)}" for option in wait.options or ()]
    out = console(stderr=stderr)
    print(revealed("\n".join(lines), out.encoding), file=out.file, flush=True)


def _on_one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def call_of(run: RunDetail, wait: WaitSpan) -> ToolSpan | None:
    calls = (call for call in run.calls if isinstance(call, ToolSpan) and call.outcome is None)
    named = [call for call in calls if call.tool_call_id == wait.tool_call_id]
    # Parallel branches may use one id.
    return min(named, key=lambda call: call.branch != wait.branch, default=None)
