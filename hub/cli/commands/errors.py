"""`livehub errors`: what has failed most, and since when."""

from hub.cli.display.terminal import moment, print_heading, print_json, say
from hub.cli.options import EVERY_RUN, AsJson, Limit, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.parsing.units import counted
from hub.wire.errors import ErrorGroup, ErrorStats

_BARS = "▁▂▃▄▅▆▇█"
_SHOWN_NAMES = 5


def errors(
    *,
    limit: Limit = 10,
    json: AsJson = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Show failed calls and runs by cause, most frequent first.

    Here --since, --until, --tool and --error choose the failures themselves, not whole runs.
    """
    stats = remote.get("/api/stats/errors", ErrorStats, **only.query(), limit=limit)
    if json:
        print_json(stats)
        return
    if not stats.groups:
        say("Nothing has failed." if only == EVERY_RUN else "No failure matches.")
        return
    period = f"from {moment(stats.since_ms)} to {moment(stats.until_ms)}"
    print_heading(f"{counted(stats.total, 'failure')} {period}", first=True)
    for group in stats.groups:
        _print_group(group)
    if stats.truncated:
        print_heading(f"These are the commonest {len(stats.groups)} causes; --limit shows more.")


def _print_group(group: ErrorGroup) -> None:
    print_heading(f"{group.count:,} in {_subject(group)}: {group.message}")
    seen = f"First seen {moment(group.first_ever_at_ms)}, last {moment(group.last_at_ms)}"
    say(f"{_trend(group.trend)} {seen}")
    who = f"{counted(group.runs, 'run')} of {_names(group.agents, group.agent_count)}"
    if group.versions:
        who += f"; version {_names(group.versions, group.version_count)}"
    say(who)
    say(f"Example: livehub show {group.example.run}")
    say(f"Same error: livehub runs --error {group.fingerprint}")


def _subject(group: ErrorGroup) -> str:
    if group.tool_name is not None:
        return f"the tool {group.tool_name}"
    return "the run itself" if group.model is None else f"the model {group.model}"


def _trend(counts: list[int]) -> str:
    top = max(counts)
    return "".join(_BARS[(len(_BARS) * count - 1) // top] if count else "·" for count in counts)


def _names(names: list[str], count: int) -> str:
    more = f" and {count - _SHOWN_NAMES:,} more" if count > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more
