"""Writes what reports read in place of spans: usage, failures, and the tools of each run."""

import sqlite3
from collections.abc import Iterable, Mapping

from hub.history.sql import Row, insert
from hub.history.write import failure_rows, usage_rows
from hub.wire.history import LlmSpan, Span, ToolSpan
from hub.wire.live import RunSummary


def write(
    db: sqlite3.Connection,
    spans: Iterable[tuple[int, Span]],
    runs: Mapping[int, RunSummary],
    stale: set[int],
) -> None:
    """Call this once the spans and runs are stored. Each span comes with its run's number.

    `runs` has the runs of those spans, and those in `stale`, whose own figures have changed.
    """
    calls: list[Row] = []
    tools: set[Row] = set()
    failures: list[failure_rows.Failure] = []
    for run, span in spans:
        if type(span) is ToolSpan:
            tools.add((run, span.tool_name))
        elif type(span) is LlmSpan:
            calls.append(usage_rows.call_row(run, span))
        if span.outcome == "error" and (failure := failure_rows.of_call(run, span)):
            failures.append(failure)
    insert(db, "REPLACE INTO model_calls", calls)
    insert(db, "INSERT OR IGNORE INTO run_tools", tools)
    usage_rows.rewrite(db, {n: runs[n] for n in stale.union(call[0] for call in calls)})
    affected = stale.union(failure.run for failure in failures)
    failure_rows.write(db, failures, {n: runs[n] for n in affected})
