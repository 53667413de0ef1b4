"""Random families of runs around two midnights, and a naive model of what they used."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.support import event, tool_end, tool_start

HOUR = 3_600_000
# New York's clocks go forward in these hours, and Kathmandu's days begin at a quarter past.
START = int(datetime.fromisoformat("2026-03-07T17:00Z").timestamp()) * 1000
ZONES = "UTC", "America/New_York", "Asia/Kathmandu"
GROUPINGS = "agent", "model", "sessionId", "day", "label:version"


@dataclass
class Call:
    at: int
    model: str | None
    # In eighths of a dollar, which add up exactly.
    cost: float | None
    tokens: int


@dataclass(eq=False)
class Run:
    name: str
    parent: "Run | None"
    agent: str
    session: str | None
    version: str | None
    start: int
    status: str | None
    calls: list[Call] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    end: int = 0

    def ancestors(self):
        return [self.parent, *self.parent.ancestors()] if self.parent else []


def make_runs(dice, count):
    runs = []
    for n in range(count):
        parent = dice.choice(runs) if runs and dice.random() < 0.6 else None
        start = parent.start + dice.randrange(HOUR) if parent else START + dice.randrange(30 * HOUR)
        version = dice.choice(["1", "2", None]) or (parent and parent.version)
        session = dice.choice(["s1", "s2", "s3", None])
        status = dice.choice(["completed", "completed", "failed", "interrupted", None])
        run = Run(f"r{n}", parent, dice.choice("abc"), session, version, start, status, end=start)
        for _ in range(dice.randrange(5)):
            run.end += dice.choice([1, 60_000, 5 * HOUR])
            cost = dice.choice([None, *(eighths / 8 for eighths in range(1, 20))])
            run.calls.append(Call(run.end, dice.choice(["m1", "m2", None]), cost, n + 1))
        run.tools = dice.sample(["read", "write"], dice.randrange(3))
        runs.append(run)
    return runs


def _at(ms):
    return {"recordedAtMs": ms, "wallClockMs": ms}


def openings(runs):
    for run in runs:
        meta = {"agent": run.agent, "sessionId": run.session, "concurrent": True}
        meta |= {"parentRunId": run.parent.name} if run.parent else {}
        meta |= {"labels": {"version": run.version}} if run.version else {}
        yield event("run_start", run.name, _at(run.start) | meta)


def work(run):
    for call in run.calls:
        usage = {"input": call.tokens, "output": 1}
        yield event("llm_start", run.name, _at(call.at), model=call.model)
        yield event("llm_end", run.name, _at(call.at), usage=usage, costUsd=call.cost)
    for tool in run.tools:
        yield tool_start(tool, tool, run.name, _at(run.end))
        yield tool_end(tool, run.name, _at(run.end))
    if run.status:
        yield event("run_end", run.name, _at(run.end), status=run.status)


def _is_chosen(run, query):
    has = {
        "agent": [run.agent],
        "sessionId": [run.session],
        "status": [run.status],
        "label": [f"version:{run.version}"],
        "model": [call.model for call in run.calls],
        "tool": run.tools,
    }
    return all(query[name] in values for name, values in has.items() if name in query)


def naive_usage(runs, query):
    """Each group's figures by its key, worked out call by call."""
    groups, by, zone = {}, query["by"], ZoneInfo(query["tz"])
    for run in (run for run in runs if _is_chosen(run, query)):
        for call in run.calls or [None]:
            at = call.at if call else run.start
            if not query.get("since", 0) <= at <= query.get("until", math.inf):
                continue
            if by == "model" and call is None:
                continue
            keys = {
                "agent": run.agent,
                "model": call and call.model,
                "sessionId": run.session,
                "day": datetime.fromtimestamp(at // 1000, zone).date().isoformat(),
                "label:version": run.version,
            }
            members, calls = groups.setdefault(keys[by], (set(), []))
            members.add(run)
            calls += [call] if call else []
    return {key: _figures(*group) for key, group in groups.items()}


def _figures(members, calls):
    top = [run for run in members if not members.intersection(run.ancestors())]
    took = sorted(run.end - run.start for run in top if run.status)
    costs = [call.cost for call in calls if call.cost is not None]
    return {
        "runs": len(top),
        "subRuns": len(members) - len(top),
        "failed": sum(run.status == "failed" for run in top),
        "interrupted": sum(run.status == "interrupted" for run in top),
        "ended": len(took),
        "p50Ms": took[math.ceil(len(took) / 2) - 1] if took else None,
        "p95Ms": took[math.ceil(len(took) * 0.95) - 1] if took else None,
        "llmCalls": len(calls),
        "inputTokens": sum(call.tokens for call in calls),
        "costUsd": sum(costs) if costs else None,
        "unpricedCalls": len(calls) - len(costs),
    }
