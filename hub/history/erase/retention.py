"""Deletes what is too old or does not fit, in steps short enough not to hold up ingest."""

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from hub.history import inputs, search_rows
from hub.history.erase import deletion, search_merge
from hub.history.keys import SEARCH_BITS
from hub.history.schema import ADD_TO_TOTALS, FILE
from hub.history.sql import select_all
from hub.storage import transaction

_RUNS_A_STEP = 200
_ROWS_A_STEP = 2000
# What a step deletes also passes through the journal, since SQLite overwrites it with zeros.
_BYTES_A_STEP = 2 * 1024 * 1024
_PAGES_A_STEP = 2000
_SPARED = 100
# Expiry starts below the cap, to leave room for what arrives meanwhile.
_FULL = 0.8
_URGENT = 0.9
# A change is stored as events and as spans, and both are in the journal and the file for a while.
_ROOM_FOR_A_BYTE = 4
# An entry takes about 80 bytes, so the audit log fills about a fiftieth of the folder at most.
_CAP_BYTES_AN_AUDIT_ENTRY = 4000

_SMALL_ROWS_OF_A_RUN = (
    *("aliases", "commands", "decisions", "endings"),
    *("model_calls", "usage", "failures", "run_tools"),
)
# What belongs to no run, oldest first, with the column that dates it.
_LOOSE = {
    "spans": ("serial", "at", "run IS NULL"),
    "decisions": ("n", "at", "run IS NULL"),
    "alerts": ("resolved_at", "resolved_at", "resolved_at IS NOT NULL"),
    "incidents": ("resolved_at", "resolved_at", "resolved_at IS NOT NULL"),
    "alert_changes": ("n", "at", "true"),
    "deliveries": ("change", "at", "true"),
}


@dataclass(frozen=True)
class Retention:
    max_age_ms: int
    max_bytes: int

    @property
    def journal_bytes(self) -> int:
        """How far each write-ahead file may grow."""
        return min(4 * 1024 * 1024, self.log_bytes)

    @property
    def log_bytes(self) -> int:
        """How much log may pass between checkpoints: about a second of replay."""
        return max(64 * 1024, min(40 * 1024 * 1024, self.max_bytes // 16))


def make_room(
    db: sqlite3.Connection, folder: Path, retention: Retention, now: int, incoming: int
) -> None:
    """Expire until changes of this size fit. Writing waits meanwhile, or a flood would win."""
    most = _URGENT * retention.max_bytes - _ROOM_FOR_A_BYTE * incoming
    while (excess := _used_bytes(db, folder, retention) - most) > 0:
        if not expire(db, folder, retention, now, excess):
            return


def is_over_cap(db: sqlite3.Connection, folder: Path, retention: Retention) -> bool:
    return _used_bytes(db, folder, retention) > retention.max_bytes


def _used_bytes(db: sqlite3.Connection, folder: Path, retention: Retention) -> int:
    (stored,) = db.execute(
        """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    ).fetchone()
    # While a backup reads, the journal grows with every change. To count that would be to delete
    # ever more.
    journal = min(_file_bytes(folder, f"{FILE}-*"), retention.log_bytes)
    return int(stored) + journal + _file_bytes(folder, "log.db*")


def expire(
    db: sqlite3.Connection, folder: Path, retention: Retention, now: int, excess: float = 0
) -> bool:
    """Do one step, and say whether there may be more to do."""
    used = _used_bytes(db, folder, retention)
    excess = max(excess, used - _FULL * retention.max_bytes)
    horizon, count = now - retention.max_age_ms, _RUNS_A_STEP
    cutoff = horizon
    if excess > 0:
        # About as much as holds the excess, so that a small folder is not emptied at once.
        share = excess / used / 2
        (span,) = db.execute(
            "SELECT coalesce((SELECT max(n) FROM runs) - (SELECT min(n) FROM runs), 0)"
        ).fetchone()
        count = max(1, min(count, int(span * share)))
        # One cut-off for runs and loose rows alike, so that neither makes room for older others.
        cutoff = max(horizon, _loose_cutoff(db, share, now))
    oldest = db.execute(
        """SELECT n, ended_at FROM runs WHERE ended_at <= ?1 AND arrived_at <= ?1
        ORDER BY ended_at LIMIT ?2""",
        (cutoff, count),
    ).fetchall()
    if excess > 0 and oldest:
        cutoff = max(horizon, oldest[-1][1])
    before = db.total_changes
    with transaction(db):
        if oldest:
            delete_runs(db, [n for n, _ in oldest])
            search_merge.merge_some(db)
        _delete_loose(db, horizon, cutoff)
        _trim_audit(db, retention.max_bytes // _CAP_BYTES_AN_AUDIT_ENTRY)
    deleted = db.total_changes > before
    if (free := _free_bytes(db)) > 0:
        db.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_STEP})")
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
    return deleted or free > 0


def start_deleting(db: sqlite3.Connection, runs: list[int]) -> None:
    """Delete one step's worth, and leave the rest to expiry, which then takes those runs first."""
    among = f"IN ({','.join(map(str, runs))})"
    db.execute("UPDATE progress SET unerased = unerased + 1")
    db.execute(f"DELETE FROM endings WHERE run {among}")
    deletion.blank_alert_changes(db, f"alert IN (SELECT n FROM alerts WHERE run {among})")
    first = deletion.EXPIRES_FIRST
    db.execute(f"UPDATE runs SET ended_at = {first}, arrived_at = {first} WHERE n {among}")
    delete_runs(db, runs[:_RUNS_A_STEP])


def go_on_deleting(db: sqlite3.Connection) -> bool:
    """Do one step of what `start_deleting` left, and say whether there was any."""
    query = (
        f"SELECT n AS row FROM runs WHERE ended_at = {deletion.EXPIRES_FIRST} LIMIT {_RUNS_A_STEP}"
    )
    runs = select_all(db, query)
    if runs:
        with transaction(db):
            delete_runs(db, runs)
    return bool(runs)


def delete_runs(db: sqlite3.Connection, runs: list[int]) -> bool:
    """Delete part of what the runs hold, and the runs themselves once that is all."""
    among = f"IN ({','.join(map(str, runs))})"
    texts = f"""SELECT copy.id, chars FROM runs CROSS JOIN search_rows AS copy
        WHERE runs.n {among}
        AND copy.id >= runs.n << {SEARCH_BITS} AND copy.id < (runs.n + 1) << {SEARCH_BITS}"""
    media = f"""SELECT media_uses.rowid, length(body) FROM media_uses
        LEFT JOIN media ON id = media_uses.media WHERE run {among}"""
    for table, query in (
        ("spans", f"SELECT serial, length(body) FROM spans WHERE run {among}"),
        ("events", f"SELECT rowid, length(body) FROM events WHERE run {among}"),
        ("media_uses", media),
        ("search", texts),
    ):
        keys, is_all = _one_step_of(db, query)
        listed = ",".join(map(str, keys))
        if table == "spans":
            _delete_spans(db, listed)
        elif table == "search":
            search_rows.delete(db, keys)
        else:
            db.execute(f"DELETE FROM {table} WHERE rowid IN ({listed})")
        if not is_all:
            return False
    deletion.note_removed(db, among)
    inputs.delete_runs(db, among)
    for table in _SMALL_ROWS_OF_A_RUN:
        db.execute(f"DELETE FROM {table} WHERE run {among}")
    db.execute(f"DELETE FROM alerts WHERE run {among} AND resolved_at IS NOT NULL")
    db.execute(f"DELETE FROM runs WHERE n {among}")
    return True


def _one_step_of(db: sqlite3.Connection, query: str) -> tuple[list[int], bool]:
    """From a query for keys and sizes: the keys for one step, and whether that is all of them."""
    rows = db.execute(f"{query} LIMIT {_ROWS_A_STEP + 1}")
    keys: list[int] = []
    size = 0
    with contextlib.closing(rows):
        for key, length in rows:
            if size > _BYTES_A_STEP or len(keys) == _ROWS_A_STEP:
                return keys, False
            keys.append(key)
            size += length or 0
    return keys, True


def _delete_spans(db: sqlite3.Connection, serials: str) -> None:
    """`serials` is a list of them, or a query that selects them."""
    db.execute(
        f"""INSERT INTO tool_totals SELECT tool, bucket, -count(*), -sum(ok), -sum(duration)
        FROM spans WHERE serial IN ({serials}) AND +tool IS NOT NULL GROUP BY +tool, bucket
        {ADD_TO_TOTALS}"""
    )
    db.execute(
        f"""DELETE FROM tool_totals WHERE calls <= 0
        AND tool IN (SELECT tool FROM spans WHERE serial IN ({serials}))"""
    )
    db.execute(f"DELETE FROM spans WHERE serial IN ({serials})")


def _loose_date(db: sqlite3.Connection, table: str, place: int, way: str = "ASC") -> int | None:
    order, date, loose = _LOOSE[table]
    query = f"SELECT {date} FROM {table} WHERE {loose} ORDER BY {order} {way} LIMIT 1 OFFSET ?"
    row = db.execute(query, (place,)).fetchone()
    return None if row is None else int(row[0])


def _loose_cutoff(db: sqlite3.Connection, share: float, now: int) -> int:
    """The time up to which one step deletes loose rows for size, if there are any to delete."""
    cutoff = now
    for table in _LOOSE:
        first, spared = _loose_date(db, table, 0), _loose_date(db, table, _SPARED, "DESC")
        if first is not None and spared is not None and first < spared:
            most = _loose_date(db, table, _ROWS_A_STEP) or now
            cutoff = min(cutoff, most, first + int((spared - first) * share))
    return cutoff


def _delete_loose(db: sqlite3.Connection, by_age: int, by_size: int) -> None:
    for table, (order, date, loose) in _LOOSE.items():
        horizon = by_age
        if by_size > by_age:
            # Live runs may be what fills the folder, and must not wipe out the latest of these.
            spared = _loose_date(db, table, _SPARED, "DESC")
            horizon = by_age if spared is None else max(by_age, min(by_size, spared - 1))
        # Always a prefix, so that a cursor is either whole or reported as a gap.
        first = f"SELECT {order} AS key, {date} AS date FROM {table} WHERE {loose} ORDER BY 1"
        (end,) = db.execute(
            f"""WITH first AS ({first} LIMIT {_ROWS_A_STEP}) SELECT coalesce(
            (SELECT min(key) FROM first WHERE date > ?), (SELECT max(key) + 1 FROM first), 0)""",
            (horizon,),
        ).fetchone()
        expired = f"FROM {table} WHERE {loose} AND {order} < {end}"
        if table == "spans":
            _delete_spans(db, f"SELECT serial {expired}")
        else:
            db.execute(f"DELETE {expired}")


def _trim_audit(db: sqlite3.Connection, kept: int) -> None:
    """Only newer entries push one out, so it outlives its run, and any flood of events."""
    db.execute(
        """DELETE FROM audit WHERE n IN (
        SELECT n FROM audit WHERE n <= (SELECT max(n) FROM audit) - ? ORDER BY n LIMIT ?)""",
        (kept, _ROWS_A_STEP),
    )


def _free_bytes(db: sqlite3.Connection) -> int:
    query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    return int(db.execute(query).fetchone()[0])


def _file_bytes(folder: Path, pattern: str) -> int:
    total = 0
    for path in folder.glob(pattern):
        with contextlib.suppress(OSError):
            total += path.stat().st_size
    return total
