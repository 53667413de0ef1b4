"""Which runs are sub-agents of which.

A report may ask this of every stored run, so no loop here takes a step of Python for each run.
"""

import sqlite3
from collections.abc import Container, Iterable
from itertools import compress

from hub.engine.runs.index import MAX_ANCESTORS
from hub.history.sql import select_columns


def read_parents(db: sqlite3.Connection) -> dict[int, int]:
    """For each stored run that has a parent, that parent's number. It reads one index."""
    # An id is the hub's own, which has no dash, and then a dash and the run's number.
    parent = "substr(parent_id, instr(parent_id, '-') + 1)"
    runs, parents = select_columns(db, ("n", parent), "runs WHERE parent_id NOT NULL")
    return dict(zip(runs, parents, strict=True))


def ancestors_among(
    runs: Iterable[int], others: Container[int], parents: dict[int, int]
) -> dict[int, int]:
    """For each of the runs that descends from any of the others, the topmost of those."""
    found: dict[int, int] = {}
    below = above = list(runs)
    for _ in range(MAX_ANCESTORS):
        step = list(map(parents.get, above))
        below, above = list(compress(below, step)), list(filter(None, step))
        if not above:
            break
        found.update(compress(zip(below, above, strict=True), map(others.__contains__, above)))
    return found
