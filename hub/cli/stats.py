"""`livehub stats`: how tools and decisions have fared."""

from hub.cli.options import AsJson
from hub.cli.remote import LOCAL, Remote
from hub.cli.terminal import duration, percent, print_heading, print_json, print_table, say
from hub.wire.decisions import DecisionStats, ToolStats
from hub.wire.units import counted


def stats(*, session: str | None = None, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Show statistics of tool calls and decisions.

    Parameters
    ----------
    session
        Count only this sessionId.
    """
    tools = remote.get("/api/stats/tools", ToolStats, sessionId=session)
    decisions = remote.get("/api/stats/decisions", DecisionStats, sessionId=session)
    if json:
        print_json({"tools": tools, "decisions": decisions})
        return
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
