"""Which runs a query is about, as SQL."""

from datetime import date
from typing import Annotated, Any, Literal, Self, get_args

import msgspec

from hub.history import search
from hub.history.keys import QUARTER_MS, SEARCH_BITS
from hub.history.query.days import day_bounds, read_zone
from hub.history.query.paging import Where, read_words
from hub.history.sql import json_text
from hub.history.write.usage_rows import LABEL, NO_KEY
from hub.wire.base import Count, InvalidInputError, Wire
from hub.wire.live import LIVE_STATUSES, RunStatus

_NAMED = "SELECT n FROM runs WHERE run_id = ? UNION SELECT run FROM aliases WHERE run_id = ?"
_IN_GROUP = "SELECT run FROM usage WHERE dimension = ? AND key = ?"
# A run that reaches past both ends of the range may have no call inside it.
_COUNTED_IN_RANGE = """SELECT run FROM usage
    WHERE dimension = 'agent' AND last_at >= ? AND first_at <= ? AND (
        first_at >= ? OR last_at <= ?
        OR EXISTS (SELECT 1 FROM model_calls WHERE run = usage.run AND at BETWEEN ? AND ?))"""
# A label's name may hold colons too, so each of the first few is tried as the divider.
_MAX_COLONS = 4
# So many words of a search find its runs. The rest are only checked in the runs that have those.
LEADING_WORDS = 16


class RunFilter(Wire, kw_only=True):
    source: str | None = None
    run_id: str | None = None
    agent: str | None = None
    session_id: str | None = None
    status: str | None = None
    since: Count | None = None
    until: Count | None = None
    last_ms: Count | None = None
    # With `calls`, the range chooses the runs that usage counts in it, whenever they started.
    range_of: Literal["starts", "calls"] = "starts"
    ended_since: Count | None = None
    q: str | None = None
    label: Annotated[list[str], msgspec.Meta(max_length=64)] = []  # noqa: RUF012 (msgspec copies it)
    model: Annotated[list[str], msgspec.Meta(max_length=64)] = []  # noqa: RUF012
    # A tool that the run called, and the fingerprint of an error in it. With both, that tool's.
    tool: str | None = None
    error: str | None = None
    # These two give the runs of a usage group whose key is a day, or null.
    day: date | None = None
    without: str | None = None
    tz: str | None = None

    def at(self, now: int) -> Self:
        """The same filter, with `last_ms` as a time."""
        if self.last_ms is None:
            return self
        return msgspec.structs.replace(self, since=max(self.since or 0, now - self.last_ms))

    @property
    def start_range(self) -> tuple[int | None, int | None]:
        return (self.since, self.until) if self.range_of == "starts" else (None, None)

    @property
    def statuses(self) -> list[str] | None:
        return read_words("status", self.status, get_args(RunStatus))

    @property
    def phrases(self) -> list[str]:
        return search.phrases(self.q or "")

    @property
    def narrows(self) -> bool:
        """Whether it could leave out any run that is not live."""
        every_status = set(get_args(RunStatus)) - LIVE_STATUSES
        by_status = self.statuses and not every_status <= set(self.statuses)
        by_time = self.since or self.ended_since or (self.until, self.last_ms) != (None, None)
        names = self.source, self.run_id, self.agent, self.session_id, self.label, self.model
        groups = self.tool, self.error, self.day, self.without
        return any((*names, *groups, by_status, by_time, self.phrases))


def by_columns(wanted: RunFilter, *, by_time: bool = False) -> Where:
    """For the table `runs`, leaving out the words. SQLite may start from the narrowest index."""
    # `+` keeps SQLite off an index that would mean sorting every match.
    started = "started_at" if by_time else "+started_at"
    since, until = wanted.start_range
    narrow = wanted.run_id or wanted.session_id
    where = (
        Where()
        .add(f"n IN ({_NAMED})", wanted.run_id, wanted.run_id)
        .add("session_id = ?", wanted.session_id)
        .add("+source = ?" if narrow else "source = ?", wanted.source)
        .add("+agent = ?" if narrow else "agent = ?", wanted.agent)
        .among("+status" if narrow or by_time else "status", wanted.statuses)
        .add(f"{started} >= ?", since)
        .add(f"{started} <= ?", until)
        .add("n IN (SELECT n FROM runs WHERE ended_at >= ?)", wanted.ended_since)
    )
    return _add_groups(where, wanted, "+n" if narrow or by_time else "n")


def by_number(wanted: RunFilter, n: str) -> Where:
    """For any table with a run's number in `n`. It reads indexes alone, never a run's wide row."""
    where, statuses = Where(), Where().among("status", wanted.statuses)
    where.add(f"{n} IN ({_NAMED})", wanted.run_id, wanted.run_id)
    for test, value in (
        ("session_id =", wanted.session_id),
        ("source =", wanted.source),
        ("agent =", wanted.agent),
        ("ended_at >=", wanted.ended_since),
    ):
        where.add(f"{n} IN (SELECT n FROM runs WHERE {test} ?)", value)
    if statuses.values:
        where.add(f"{n} IN (SELECT n FROM runs WHERE {statuses})", *statuses.values)
    if wanted.start_range != (None, None):
        test = f"{n} IN (SELECT n FROM runs WHERE started_at BETWEEN ? AND ?)"
        where.add(test, *time_range(wanted))
    return add_words(_add_groups(where, wanted, n), wanted.phrases, n)


def time_range(wanted: RunFilter) -> tuple[int, int]:
    return wanted.since or 0, 2**62 if wanted.until is None else wanted.until


def add_words(where: Where, phrases: list[str], n: str, low: int = 0, high: int = 2**32) -> Where:
    for phrase in phrases[:LEADING_WORDS]:
        where.add(
            f"""{n} IN (SELECT rowid >> {SEARCH_BITS} FROM search
            WHERE search MATCH ? AND rowid >= ? AND rowid < ?)""",
            phrase,
            low << SEARCH_BITS,
            (high + 1) << SEARCH_BITS,
        )
    if len(phrases) > LEADING_WORDS:
        where.add(
            f"""NOT EXISTS (SELECT 1 FROM json_each(?) AS word WHERE NOT EXISTS (
                SELECT 1 FROM search WHERE search MATCH word.value
                AND rowid >= {n} << {SEARCH_BITS} AND rowid < ({n} + 1) << {SEARCH_BITS}))""",
            json_text(phrases[LEADING_WORDS:]),
        )
    return where


def _add_groups(where: Where, wanted: RunFilter, n: str) -> Where:
    if wanted.q and wanted.q.strip() and not wanted.phrases:
        where.add("false")
    if wanted.range_of == "calls" and (wanted.since, wanted.until) != (None, None):
        where.add(f"{n} IN ({_COUNTED_IN_RANGE})", *time_range(wanted) * 3)
    for label in wanted.label:
        pairs = _label_pairs(label)
        groups = " UNION ALL ".join([_IN_GROUP] * len(pairs))
        where.add(f"{n} IN ({groups})", *(each for pair in pairs for each in pair))
    for model in wanted.model:
        where.add(f"{n} IN ({_IN_GROUP})", "model", model)
    if wanted.error is None:
        where.add(f"{n} IN (SELECT run FROM run_tools WHERE tool = ?)", wanted.tool)
    else:
        cause = Where().add("fingerprint = ?", wanted.error).add("tool = ?", wanted.tool)
        where.add(f"{n} IN (SELECT run FROM failures WHERE {cause})", *cause.values)
    zone = read_zone(wanted.tz)
    if wanted.day is not None:
        where.add(
            f"{n} IN (SELECT run FROM usage WHERE dimension = 'day' AND key >= ? AND key < ?)",
            *(at // QUARTER_MS for at in day_bounds(wanted.day, zone)),
        )
    if wanted.without in ("model", "sessionId"):
        where.add(f"{n} IN ({_IN_GROUP})", wanted.without, NO_KEY)
    elif wanted.without is not None and not wanted.without.startswith(LABEL):
        raise InvalidInputError(
            f"without: expected model, sessionId or label:NAME; got {wanted.without[:100]!r}"
        )
    else:
        where.add(f"{n} NOT IN (SELECT run FROM usage WHERE dimension = ?)", wanted.without)
    return where


def _label_pairs(label: str) -> list[tuple[Any, ...]]:
    pieces = label.split(":", _MAX_COLONS)
    if len(pieces) == 1:
        raise InvalidInputError(f"label: expected NAME:VALUE; got {label[:100]!r}")
    return [(LABEL + ":".join(pieces[:i]), ":".join(pieces[i:])) for i in range(1, len(pieces))]
