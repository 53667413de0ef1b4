"""The recent calls that a block would have covered."""

import sqlite3

from hub.history.query.paging import Where
from hub.wire.blocks import LABEL, NAMED_BY, CoveredCalls, as_glob, kinds_covered

_RECENT_MS = 3_600_000
_COUNTS = {
    "tool": """SELECT tool, count(*) FROM spans WHERE run IN ({runs})
        AND at >= ? AND +tool GLOB ? GROUP BY +tool""",
    # A call with no model has a number in its place.
    "model": """SELECT iif(typeof(model) = 'text', model, '') AS name, count(*) FROM model_calls
        WHERE run IN ({runs}) AND at >= ? AND name GLOB ? GROUP BY name""",
}


def recent_since(now: int) -> int:
    return now - _RECENT_MS


def covered_calls(
    db: sqlite3.Connection, matchers: dict[str, str], since: int
) -> list[CoveredCalls]:
    """The commonest first."""
    where = Where().add(
        """n IN (SELECT n FROM runs WHERE ended_at >= ? UNION ALL
        SELECT n FROM runs WHERE status IN ('running', 'waiting', 'idle', 'lost'))""",
        since,
    )
    for key, pattern in matchers.items():
        if key in ("agent", "source"):
            where.add(f"+{key} GLOB ?", as_glob(pattern))
        elif key.startswith(LABEL):
            labelled = "SELECT run FROM usage WHERE dimension = ? AND key GLOB ?"
            where.add(f"+n IN ({labelled})", key, as_glob(pattern))
    found = []
    for kind in kinds_covered(matchers):
        query = _COUNTS[kind].format(runs=f"SELECT n FROM runs WHERE {where}")
        rows = db.execute(query, (*where.values, since, as_glob(matchers.get(NAMED_BY[kind], "*"))))
        found += [CoveredCalls(kind, name, calls) for name, calls in rows]
    return sorted(found, key=lambda each: (-each.calls, each.name))
