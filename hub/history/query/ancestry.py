"""Which runs are sub-agents of which."""

import sqlite3
from collections.abc import Container, Iterable

from hub.engine.runs.index import MAX_ANCESTORS
from hub.history.sql import select_all


def read_parents(db: sqlite3.Connection) -> dict[int, int]:
    """For each stored run that has a parent, that parent's number. It reads one index."""
    # An id is the hub's own, a dash and the run's number.
    number = "CAST(substr(parent_id, length(rtrim(parent_id, '0123456789')) + 1) AS INTEGER)"
    query = f"""SELECT json_array({number}, json_group_array(n)) AS row
        FROM runs WHERE parent_id NOT NULL GROUP BY parent_id"""
    return {child: parent for parent, children in select_all(db, query) for child in children}


def nearest_among(
    runs: Iterable[int], others: Container[int], parents: dict[int, int]
) -> dict[int, int]:
    """For each of the runs that descends from one of the others, the nearest such ancestor."""
    found: dict[int, int] = {}
    above = {run: parents[run] for run in runs if run in parents}
    for _ in range(MAX_ANCESTORS):
        if not above:
            break
        found |= {run: n for run, n in above.items() if n in others}
        above = {run: parents[n] for run, n in above.items() if n not in others and n in parents}
    return found
