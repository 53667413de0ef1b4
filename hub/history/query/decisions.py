"""Queries for decisions, tool executions and their statistics."""

import math
import sqlite3
from collections import Counter
from itertools import groupby
from typing import Any, Literal, get_args

import msgspec

from hub.history.keys import BUCKETS_A_DOUBLING, bucket_of
from hub.history.query.paging import Page, Where, split_page
from hub.wire.base import Wire
from hub.wire.decisions import (
    DecisionList,
    DecisionStats,
    DurationBucket,
    Execution,
    ExecutionList,
    InterruptedCalls,
    LoggedDecision,
    ToolStat,
    ToolStats,
)
from hub.wire.events import DecisionOutcome, DecisionType
from hub.wire.history import ToolSpan

_MAX_TOOLS = 1000
_IN_SESSION = """serial IN (SELECT serial FROM spans WHERE session_id = ? UNION ALL
    SELECT serial FROM runs JOIN spans ON run = runs.n WHERE runs.session_id = ?)"""
_decision = msgspec.json.Decoder(LoggedDecision).decode


class SessionFilter(Wire, kw_only=True):
    session_id: str | None = None
    thread_id: str | None = None

    @property
    def session(self) -> str | None:
        return self.session_id or self.thread_id


class DecisionScope(SessionFilter, kw_only=True):
    decision_type: DecisionType | None = None


class DecisionFilter(DecisionScope, kw_only=True):
    outcome: Literal[DecisionOutcome, "pending"] | None = None
    # True for those that were posted by themselves, and so have no run.
    posted: bool | None = None


class ExecutionFilter(SessionFilter, kw_only=True):
    tool_name: str | None = None
    decision_id: str | None = None
    posted: bool | None = None
    success: bool | None = None
    interrupted: bool = False


def list_decisions(db: sqlite3.Connection, wanted: DecisionFilter, page: Page) -> DecisionList:
    size = page.size(50 if wanted.session else 100)
    where = Where().add("session_id = ?", wanted.session).add("+type = ?", wanted.decision_type)
    where.add("coalesce(outcome, 'pending') = ?", wanted.outcome).before("n", page)
    _only_posted(where, wanted.posted)
    query = f"SELECT n, body FROM decisions WHERE {where} ORDER BY n DESC LIMIT {size + 1}"
    rows, cursor = split_page(db.execute(query, where.values).fetchall(), size)
    return DecisionList([_decision(body) for _, body in rows], cursor)


def _only_posted(where: Where, posted: bool | None) -> None:
    if posted is not None:
        where.add("run IS NULL" if posted else "+run NOT NULL")


def find_decision(db: sqlite3.Connection, id: str) -> LoggedDecision | None:
    row = db.execute("SELECT body FROM decisions WHERE id = ?", (id,)).fetchone()
    return None if row is None else _decision(row[0])


def decision_stats(db: sqlite3.Connection, wanted: DecisionScope) -> DecisionStats:
    where = Where().add("session_id = ?", wanted.session).add("type = ?", wanted.decision_type)
    by_type: Counter[str] = Counter()
    by_outcome = dict.fromkeys((*get_args(DecisionOutcome), "pending"), 0)
    rated, confidence = 0, 0.0
    for kind, outcome, count, with_confidence, total in db.execute(
        f"""SELECT type, outcome, count(*), count(confidence), total(confidence)
        FROM decisions WHERE {where} GROUP BY type, outcome""",
        where.values,
    ):
        by_type[kind] += count
        by_outcome[outcome or "pending"] += count
        rated, confidence = rated + with_confidence, confidence + total
    decided = by_type.total() - by_outcome["pending"]
    return DecisionStats(
        total=by_type.total(),
        by_type=dict(by_type),
        by_outcome=by_outcome,
        average_confidence=confidence / rated if rated else None,
        success_rate=by_outcome["success"] / decided if decided else None,
    )


def list_executions(db: sqlite3.Connection, wanted: ExecutionFilter, page: Page) -> ExecutionList:
    size = page.size(100)
    tool = "interrupted" if wanted.interrupted else "tool"
    where = Where().add(f"+{tool} IS NOT NULL").add(_IN_SESSION, wanted.session, wanted.session)
    where.add(f"{tool} = ?", wanted.tool_name).add("decision_id = ?", wanted.decision_id)
    where.add("ok = ?", wanted.success)
    _only_posted(where, wanted.posted)
    rows = db.execute(
        f"""SELECT serial, spans.body, decision_id, id, run_id, agent, runs.session_id
        FROM spans LEFT JOIN runs ON runs.n = run WHERE {where.before("serial", page)}
        ORDER BY serial DESC LIMIT {size + 1}""",
        where.values,
    ).fetchall()
    rows, cursor = split_page(rows, size)
    return ExecutionList([_execution(*row[1:]) for row in rows], cursor)


def _execution(
    body: bytes, decision_id: str | None, run: str | None, run_id: str, agent: str, session: str
) -> Execution:
    if run is None:
        return msgspec.json.decode(body, type=Execution)
    call = msgspec.json.decode(body, type=ToolSpan)
    return Execution(
        id=f"{run}-{call.n}",
        at_ms=call.ended_at_ms or call.started_at_ms,
        session_id=session,
        run=run,
        run_id=run_id,
        agent=agent,
        tool_name=call.tool_name,
        tool_call_id=call.tool_call_id,
        input=call.args,
        output=call.result,
        success=call.outcome == "ok",
        error=call.error,
        duration_ms=call.duration_ms or 0,
        decision_id=decision_id,
        call=call.n,
    )


def tool_stats(db: sqlite3.Connection, wanted: SessionFilter) -> ToolStats:
    """For a session the percentiles are exact. For all calls they are a bucket's mean."""
    if wanted.session is None:
        groups = "SELECT tool, bucket AS rank, calls, ok, duration FROM tool_totals"
    else:
        groups = f"""SELECT tool, duration AS rank, count(*) AS calls, sum(ok) AS ok,
            sum(duration) AS duration FROM spans WHERE +tool IS NOT NULL AND {_IN_SESSION}
            GROUP BY +tool, rank"""
    values = [wanted.session] * groups.count("?")
    # One row for the whole answer: a row at a time, this thread would queue for the GIL at each.
    (packed,) = db.execute(
        f"""SELECT json_group_array(json_array(hex(tool), rank, calls, ok, duration))
        FROM ({groups})""",
        values,
    ).fetchone()
    rows = sorted(msgspec.json.decode(packed))
    by_tool = [(name, list(own)) for name, own in groupby(rows, key=lambda row: row[0])]
    by_tool.sort(key=lambda item: -sum(row[2] for row in item[1]))
    tools = [_tool_stat(bytes.fromhex(name).decode(), own) for name, own in by_tool[:_MAX_TOOLS]]
    return ToolStats(sum(row[2] for row in rows), len(by_tool), tools, _interrupted(db, wanted))


def _interrupted(db: sqlite3.Connection, wanted: SessionFilter) -> list[InterruptedCalls]:
    where = Where().add("interrupted IS NOT NULL").add(_IN_SESSION, wanted.session, wanted.session)
    rows = db.execute(
        f"""SELECT interrupted, count(*), max(duration) FROM spans WHERE {where}
        GROUP BY interrupted ORDER BY 2 DESC LIMIT {_MAX_TOOLS}""",
        where.values,
    )
    return [InterruptedCalls(*row) for row in rows]


def _tool_stat(name: str, groups: list[Any]) -> ToolStat:
    count = sum(group[2] for group in groups)
    ranks, percentiles = [math.ceil(0.5 * count), math.ceil(0.95 * count)], []
    histogram: Counter[int] = Counter()
    seen = 0
    for _, _, calls, _, duration in groups:
        seen += calls
        mean = max(0, duration / calls)
        while ranks and seen >= ranks[0]:
            ranks.pop(0)
            percentiles.append(round(mean, 3))
        histogram[(bucket_of(mean) - 1) // BUCKETS_A_DOUBLING + 1] += calls
    return ToolStat(
        name=name,
        count=count,
        success_rate=sum(group[3] for group in groups) / count,
        average_duration_ms=sum(group[4] for group in groups) / count,
        p50_ms=percentiles[0],
        p95_ms=percentiles[1],
        histogram=[DurationBucket(2**power, histogram[power]) for power in sorted(histogram)],
    )
