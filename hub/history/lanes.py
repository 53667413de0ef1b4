"""Which threads a query runs on, so that a quick one never waits for a slow one.

A query is a lookup unless it is wrapped here. Commands, alerts and live views use only lookups.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, Generic, Literal, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[sqlite3.Connection, P], T]
Lane = Literal["lookup", "report", "download"]
# Downloads are mostly Python, so a second at once would only take turns with the event loop.
THREADS: dict[Lane, int] = {"lookup": 4, "report": 2, "download": 1}


@dataclass(frozen=True)
class _InLane(Generic[P, T]):
    lane: Lane
    query: Query[P, T]

    def __call__(self, db: sqlite3.Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.query(db, *args, **kwargs)


def report(query: Query[P, T]) -> Query[P, T]:
    """For a query whose time grows with the size of history."""
    return _InLane("report", query)


def download(query: Query[P, T]) -> Query[P, T]:
    """For a query whose answer has no limit either."""
    return _InLane("download", query)


def lane_of(query: object) -> Lane:
    return query.lane if isinstance(query, _InLane) else "lookup"
