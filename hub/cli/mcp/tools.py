"""The questions that a coding agent can ask. Each docstring is what the model is told.

They only ever send GET requests, so the server can command nothing, whatever its token may do.
"""

from dataclasses import dataclass
from typing import Literal

from hub.cli.lookup import find_run
from hub.cli.mcp.answers import LIST_ROOM, fields, fitting, listed, moment, start_of
from hub.cli.options import RunFilter
from hub.cli.remote import Remote, segment
from hub.parsing.decode import Json, as_text
from hub.wire.base import InvalidInputError
from hub.wire.history import LlmSpan, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import LiveRun, LiveState, LiveTool

Part = Literal[
    "args", "result", "error", "content", "thinking", "toolCalls", "system", "messages", "tools"
]

_MOST_ITEMS = 25
_SIDE_ROOM = 1500
_PART_ROOM = 1200
_RUN = (
    "id agent name status startedAtMs durationMs model llmCalls toolCalls errors totalCostUsd "
    "unpricedCalls error endReason waitReason labels prompt"
)
_STEP = (
    "n kind toolName model outcome denied cancelled notStarted duplicate durationMs costUsd"
    " costPartial error"
)
_INCIDENT = "severity kind message firstAtMs acknowledgedBy"


@dataclass(frozen=True, kw_only=True)
class Filter(RunFilter):
    __doc__ = RunFilter.__doc__
    # A filter that was overlooked would give the figures of other runs.
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012


_EVERY_RUN = Filter()


def live_runs(remote: Remote, agent: str | None = None) -> Json:
    """What is running or waiting right now, with its open calls, and the incidents now firing."""
    live = remote.get("/api/live", LiveState, agent=agent)
    in_trouble = {alert.run for alert in live.alerts}
    runs = sorted(live.runs, key=lambda run: (run.id not in in_trouble, not run.waits))
    return {
        "now": moment(live.at_ms),
        **listed("incidents", [fields(each, _INCIDENT) for each in live.incidents], _SIDE_ROOM),
        **listed("runs", [_live_run(run, live.at_ms) for run in runs]),
    }


def _live_run(run: LiveRun, now: int) -> Json:
    models = [fields(call, "n model startedAtMs tokens") for call in run.llm]
    tools = [_live_tool(call, now) for call in run.tools]
    waits = [fields(wait, "n ask reason startedAtMs") for wait in run.waits]
    return {
        **fields(run, "id agent name status startedAtMs totalCostUsd unpricedCalls prompt"),
        **listed("open", [*waits, *tools, *models], _SIDE_ROOM),
    }


def _live_tool(call: LiveTool, now: int) -> Json:
    ran = (call.waiting_since_ms or now) - call.started_at_ms - call.waited_ms
    return {**fields(call, "n toolName state thresholdMs args progress"), "hasRunMs": ran}


def find_runs(remote: Remote, only: Filter = _EVERY_RUN) -> Json:
    """Stored runs, newest first. For failures, filter by the status `failed,lost`.

    A search gives each run's `matches`, whose `n` names a call for `get_call`.
    """
    page = remote.get("/api/runs", Json, **only.query(), limit=_MOST_ITEMS)
    runs = fitting(_found(run) for run in page["runs"])
    return {
        "runs": runs,
        "hasOlderRuns": len(runs) < len(page["runs"]) or page["next"] is not None,
        **fields(page, "indexBehind"),
    }


def _found(run: Json) -> Json:
    return fields(run, _RUN) | fields(run, "matches", _PART_ROOM)


def get_run(remote: Remote, run: str, after: int = 0) -> Json:
    """One run: its steps in order, its alerts and its sub-agents.

    `run` is its id, or its agent's own runId. For more steps, pass `nextAfter` as `after`.
    """
    detail = find_run(remote, run, by_agent=True)
    every: list[LlmSpan | ToolSpan | TurnSpan | WaitSpan] = [
        *detail.turns,
        *detail.calls,
        *detail.waits,
    ]
    later = sorted((step for step in every if step.n > after), key=lambda step: step.n)
    steps = fitting(fields(step, f"{_STEP} args userPrompt reason resolution") for step in later)
    alerts = [fields(alert, "kind state message call") for alert in detail.alerts]
    children = [fields(child, "id agent status error") for child in detail.children]
    return {
        **fields(detail, f"{_RUN} sessionId parentId output"),
        **listed("alerts", alerts, _SIDE_ROOM),
        **listed("subAgents", children, _SIDE_ROOM),
        "steps": steps,
        "nextAfter": steps[-1]["n"] if len(steps) < len(later) else None,
    }


def get_call(remote: Remote, run: str, n: int, part: Part | None = None, offset: int = 0) -> Json:
    """What a tool or a model was sent, and what it gave. `run` is an id, and `n` one of its steps.

    Long values are cut. To read one whole, name it as `part`, and pass `nextOffset` as `offset`
    until it is null. A negative `offset` counts characters from the end.
    """
    call = remote.get(f"/api/runs/{segment(run)}/calls/{n}", Json)
    sent = call.get("input") or {}
    call |= {name: sent.get(name) for name in ("system", "messages", "tools", "parameters")}
    if part is not None:
        return _page_of(call, part, offset)
    if isinstance(call["messages"], list) and call["messages"]:
        call["lastMessage"] = call["messages"][-1]
    facts = fields(call, f"{_STEP} startedAtMs usage stopReason parameters messages tools")
    if call["kind"] == "llm":
        facts["inputRecorded"] = bool(sent) and ("whole" if call["inputComplete"] else "in part")
    values = "args result error system lastMessage content thinking toolCalls"
    return facts | fields(call, values, _PART_ROOM)


def _page_of(call: Json, part: Part, offset: int) -> Json:
    if call.get(part) is None:
        raise InvalidInputError(f"This call has no recorded `{part}`.")
    text = as_text(call[part])
    start, _, _ = slice(offset, None).indices(len(text))
    page = start_of(text[start:], LIST_ROOM)
    end = start + len(page)
    return {"characters": len(text), "text": page, "nextOffset": end if end < len(text) else None}


def error_causes(remote: Remote, only: Filter = _EVERY_RUN) -> Json:
    """What failed most, and since when: failed calls and runs by cause, most frequent first.

    Here `since`, `until`, `tool` and `error` choose the failures themselves, not whole runs.
    For a cause's runs, give its `fingerprint` to `find_runs` as the filter `error`.
    """
    causes = remote.get("/api/stats/errors", Json, **only.query(), limit=_MOST_ITEMS)
    names = (
        "fingerprint message count runs toolName model agents agentCount versions versionCount "
        "firstAtMs firstEverAtMs lastAtMs example"
    )
    groups = fitting(fields(group, names) for group in causes["groups"])
    return {"causes": groups, "hasRarerCauses": _has_more(causes, groups)}


def usage(remote: Remote, by: str = "agent", only: Filter = _EVERY_RUN) -> Json:
    """Cost, tokens and failures, by `agent`, `model`, `sessionId`, `day` (UTC) or `label:NAME`.

    Here `since` and `until` choose model calls by when they started, not whole runs.
    With `unpricedCalls`, a cost is a lower bound. A null cost is unknown.
    """
    stats = remote.get("/api/stats/usage", Json, **only.query(), by=by, limit=_MOST_ITEMS)
    sums = "llmCalls usage costUsd unpricedCalls callsWithoutUsage"
    names = f"key runs subRuns failed interrupted p50Ms p95Ms {sums}"
    groups = fitting(fields(group, names) for group in stats["groups"])
    total = fields(stats["total"], sums)
    return {"total": total, "groups": groups, "hasMoreGroups": _has_more(stats, groups)}


def _has_more(answer: Json, kept: list[Json]) -> bool:
    return len(kept) < len(answer["groups"]) or bool(answer["truncated"])


TOOLS = (live_runs, find_runs, get_run, get_call, error_causes, usage)
