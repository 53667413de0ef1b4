"""`livehub stats`: what runs have cost, and how tools and decisions have fared."""

import os
import sys
from dataclasses import replace
from itertools import compress
from pathlib import Path

from hub.cli.display.terminal import (
    cost,
    duration,
    percent,
    print_heading,
    print_json,
    print_table,
    say,
)
from hub.cli.options import EVERY_RUN, AsJson, Flag, Limit, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError
from hub.wire.decisions import DecisionStats, ToolStats
from hub.wire.usage import UsageGroup, UsageStats

_FIGURES = "runs", "sub-runs", "failed", "interrupted", "p50", "p95", "calls", "in", "out", "cost"


def stats(
    *,
    by: str | None = None,
    tz: str | None = None,
    limit: Limit = 31,
    csv: Flag = False,
    json: AsJson = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Show cost and tokens, and statistics of tool calls and decisions.

    Here --since and --until choose model calls by when they started, not whole runs.

    Parameters
    ----------
    by
        Show cost and tokens alone, by agent, model, session, day or label:NAME.
    tz
        The time zone of days, such as Europe/Paris. By default this machine's.
    csv
        Print cost and tokens as CSV, with every group.
    """
    if csv and json:
        raise InvalidInputError("Give --csv or --json, not both.")
    key = "sessionId" if by == "session" else by or "agent"
    zone = (tz or _local_zone()) if key == "day" else None
    query = {**only.query(), "by": key, "tz": zone}
    if csv:
        _, chunks = remote.download("/api/stats/usage.csv", query)
        sys.stdout.buffer.write(b"".join(chunks))
        return
    # Days are shown by date, so all of them are needed to find the latest.
    usage = remote.get("/api/stats/usage", UsageStats, **query, limit=2**31 if zone else limit)
    # The other statistics can be narrowed to a session, and in no other way.
    if by is not None or replace(only, session=None) != EVERY_RUN:
        if json:
            print_json(usage)
        else:
            _print_usage(usage, key, zone, limit, first=True)
        return
    tools = remote.get("/api/stats/tools", ToolStats, sessionId=only.session)
    decisions = remote.get("/api/stats/decisions", DecisionStats, sessionId=only.session)
    if json:
        print_json({"tools": tools, "decisions": decisions})
        return
    _print_tools_and_decisions(tools, decisions)
    _print_usage(usage, key, zone, limit)


def _local_zone() -> str:
    """Python knows the local offset but not the zone's name. Without one, days are in UTC."""
    given = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    if given.startswith("/"):
        return str(Path(given).resolve()).partition("zoneinfo/")[2] or "UTC"
    return given


def _print_usage(
    stats: UsageStats, key: str, zone: str | None, limit: int, *, first: bool = False
) -> None:
    total, groups = stats.total, stats.groups
    if zone:
        groups = sorted(groups, key=lambda group: group.key or "")[-limit:]
    price = f", costing {cost(total.cost_usd, total.unpriced_calls)}" if total.cost_usd else ""
    print_heading(counted(total.llm_calls, "model call") + price, first=first)
    if groups:
        name = f"day ({zone})" if zone else key.removeprefix("label:")
        # A narrow terminal has no room for columns that are all zero.
        shown = dict.fromkeys(_FIGURES, True)
        shown["sub-runs"] = any(group.sub_runs for group in groups)
        shown["interrupted"] = any(group.interrupted for group in groups)
        headers = [f"*{name}", *(f">{each}" for each in _FIGURES)]
        kept = [True, *shown.values()]
        rows = (list(compress(_usage_row(group), kept)) for group in groups)
        print_table(list(compress(headers, kept)), rows)
    if stats.truncated or len(groups) < len(stats.groups):
        say(f"These are the {'latest' if zone else 'dearest'} {limit}; --limit shows more.")
    if total.unpriced_calls:
        say(f"Calls with no price: {total.unpriced_calls:,}.")
    if total.calls_without_usage:
        say(f"Calls that reported no tokens: {total.calls_without_usage:,}.")


def _usage_row(group: UsageGroup) -> tuple[str, ...]:
    return (
        "(none)" if group.key is None else group.key,
        f"{group.runs:,}",
        f"{group.sub_runs:,}",
        *(
            percent(n / group.ended if group.ended else None)
            for n in (group.failed, group.interrupted)
        ),
        *map(duration, (group.p50_ms, group.p95_ms)),
        *(f"{n:,}" for n in (group.llm_calls, group.usage.input, group.usage.output)),
        cost(group.cost_usd, group.unpriced_calls),
    )


def _print_tools_and_decisions(tools: ToolStats, decisions: DecisionStats) -> None:
    calls = f"{counted(tools.total_executions, 'call')} of {counted(tools.unique_tools, 'tool')}"
    print_heading(calls, first=True)
    if tools.tools:
        print_table(
            ("*tool", ">calls", ">success", ">average", ">p50", ">p95"),
            (
                (
                    tool.name,
                    f"{tool.count:,}",
                    percent(tool.success_rate),
                    *map(duration, (tool.average_duration_ms, tool.p50_ms, tool.p95_ms)),
                )
                for tool in tools.tools
            ),
        )
    print_heading(counted(decisions.total, "decision"))
    if decisions.total:
        say(f"Success rate: {percent(decisions.success_rate)}")
        say(f"Average confidence: {percent(decisions.average_confidence)}")
        say(f"By outcome: {_tally(decisions.by_outcome)}")
        say(f"By type: {_tally(decisions.by_type)}")


def _tally(counts: dict[str, int]) -> str:
    most_first = sorted(counts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{name} {count:,}" for name, count in most_first if count)
