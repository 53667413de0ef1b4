"""`livehub block`: stops calls before they start, across the fleet."""

import sys
import time
from typing import Annotated

from cyclopts import App, Parameter

from hub.cli.display.blocks import covers, some_of
from hub.cli.display.terminal import confirmed, moment, print_json, print_table, say
from hub.cli.options import AsJson, Flag, duration_ms
from hub.cli.remote import LOCAL, Remote, segment
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError
from hub.wire.blocks import UNCONFIRMED, Block, BlockList, Coverage, NewBlock, matchers_of

block = App(name="block", help="Add, list or end blocks.")

_CONFIRM_SECONDS = 2
_POLL_SECONDS = 0.05
_MOST_REASONS = 10


@block.command
def add(
    *,
    tool: str | None = None,
    model: str | None = None,
    agent: str | None = None,
    source: str | None = None,
    label: Annotated[list[str] | None, Parameter(negative=())] = None,
    everything: Flag = False,
    ask: Flag = False,
    duration: Annotated[str | None, Parameter(name="--for")] = None,
    comment: str = "",
    dry_run: Flag = False,
    yes: Annotated[Flag, Parameter(alias="-y")] = False,
    json: AsJson = False,
    remote: Remote = LOCAL,
) -> None:
    """Stop the calls that match every given option. In each, `*` stands for any text.

    It first shows what the block would cover. At a terminal, it then asks.

    Parameters
    ----------
    tool
        The tool's name. With neither this nor --model, the block covers all calls.
    model
        The model's name.
    agent
        The agent's name.
    source
        The source's name.
    label
        A run's label, as NAME=VALUE. It may be repeated.
    everything
        Block every call of every run.
    ask
        Make each call need approval, in place of denying it.
    duration
        How long it lasts, such as 30m. By default, until it is ended.
    comment
        Why. The agent is told this.
    dry_run
        Only show what it would cover.
    yes
        Do not ask.
    """
    matchers = matchers_of(tool, model, agent, source, _labels(label or []))
    if bool(matchers) == everything:
        raise InvalidInputError("Say what to block, such as --tool deploy, or else --everything.")
    lasts = None if duration is None else duration_ms("--for", duration)
    new = NewBlock(matchers, "ask" if ask else "deny", lasts, comment)
    if dry_run or not json:
        coverage = remote.request("POST", "/api/blocks/preview", Coverage, new)
        if json:
            print_json(coverage)
        else:
            _say_coverage(new, coverage)
    if dry_run:
        return
    if not (yes or json) and sys.stdin.isatty() and not confirmed("Set this block?"):
        raise InvalidInputError("Nothing was blocked.")
    made = remote.request("POST", "/api/blocks", Block, new)
    made = _once_confirmed(remote, made)
    if json:
        print_json(made)
        return
    say(f"Block {made.id} is in force until {_end_of(made)}.")
    _say_enforcement(made)


@block.default
@block.command(name="list")
def list_blocks(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """List the blocks in force, and the sources that do not enforce each."""
    found = remote.get("/api/blocks", BlockList)
    if json:
        print_json(found)
    elif found.blocks:
        print_table(
            ("id", "effect", "*covers", "by", "until", "enforced by", "*not by", "*comment"),
            map(_row, found.blocks),
        )
    else:
        say("No blocks.")


@block.command
def end(id: str, /, *, remote: Remote = LOCAL) -> None:
    """End a block now.

    Parameters
    ----------
    id
        An id from `livehub block list`.
    """
    remote.request("DELETE", f"/api/blocks/{segment(id)}")
    say(f"Ended block {id}.")


def _labels(given: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not (name and value):
            raise InvalidInputError(f"--label: expected NAME=VALUE; got {text!r}")
        if labels.setdefault(name, value) != value:
            raise InvalidInputError(f"--label: a run has one {name}; add a block for each")
    return labels


def _once_confirmed(remote: Remote, made: Block) -> Block:
    """The block, once every source that can has confirmed it, or a short wait is over."""
    deadline = time.monotonic() + _CONFIRM_SECONDS
    while UNCONFIRMED in made.reasons.values() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        listed = remote.get("/api/blocks", BlockList).blocks
        made = next((each for each in listed if each.id == made.id), made)
    return made


def _say_coverage(new: NewBlock, coverage: Coverage) -> None:
    verb = "hold for approval" if new.effect == "ask" else "deny"
    say(f"This would {verb} {covers(new.matchers)}.")
    since = moment(coverage.since_ms)
    if coverage.recent:
        commonest = ", ".join(f"{each.name} ({each.calls:,})" for each in coverage.recent[:5])
        say(f"It matches {counted(coverage.recent_calls, 'call')} since {since}: {commonest}.")
    else:
        say(f"It matches no finished call since {since}.")
    whose = f", mostly of {', '.join(coverage.agents[:5])}" if coverage.agents else ""
    say(f"It applies to {counted(coverage.live_runs, 'live run')}{whose}.")
    if coverage.open_calls:
        say(f"It does not stop the {counted(coverage.open_calls, 'call')} already begun.")
    able, unable = counted(coverage.enforcing, "source"), coverage.not_enforcing
    names = f"; {unable:,} cannot: {some_of(coverage.not_enforced_by, unable)}" if unable else ""
    say(f"{able} can enforce it{names}.")


def _say_enforcement(made: Block) -> None:
    say(f"{counted(made.enforcing, 'source')} confirmed it.")
    for source in made.not_enforced_by[:_MOST_REASONS]:
        say(f"Not enforced by {source}: {made.reasons[source]}.")
    if made.not_enforcing > _MOST_REASONS:
        say(f"Nor by {made.not_enforcing - _MOST_REASONS:,} more; see `livehub block --json`.")


def _end_of(listed: Block) -> str:
    if listed.ends_at_ms is not None:
        return moment(listed.ends_at_ms)
    return "its alert resolves" if listed.alert_id else "it is ended"


def _row(listed: Block) -> tuple[str, ...]:
    about = listed.id, listed.effect, covers(listed.matchers), listed.by, _end_of(listed)
    unable = some_of(listed.not_enforced_by, listed.not_enforcing)
    return *about, f"{listed.enforcing:,}", unable, listed.comment
