"""Stores a checkpoint by writing only the parts that have changed since the one before.

Parts are kept in buckets, since many small ones compress far better together. A part stays in its
bucket, and a bucket is written again when one of its parts has changed or gone.
"""

import sqlite3
import zlib
from dataclasses import dataclass, field

import msgspec

from hub.engine.checkpoints import Checkpoint, Parts

_BUCKET_BYTES = 128 * 1024


@dataclass(frozen=True)
class Stored:
    """The parts that are on disk, and the bucket of each."""

    parts: Parts = field(default_factory=dict)
    buckets: dict[str, int] = field(default_factory=dict)


def read(db: sqlite3.Connection) -> tuple[int, Checkpoint | None, Stored]:
    """The latest checkpoint, with its position in the log."""
    stored = Stored()
    row = db.execute("SELECT position, state FROM checkpoint").fetchone()
    if row is None:
        return 0, None, stored
    # This runs before any migration, and the first release stored no parts.
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'checkpoint_parts'").fetchone():
        for n, body in db.execute("SELECT n, body FROM checkpoint_parts"):
            parts = msgspec.json.decode(zlib.decompress(body), type=Parts)
            stored.parts.update({key: part.copy() for key, part in parts.items()})
            stored.buckets.update(dict.fromkeys(parts, n))
    return row[0], Checkpoint(zlib.decompress(row[1]), stored.parts), stored


def write(db: sqlite3.Connection, position: int, checkpoint: Checkpoint, before: Stored) -> Stored:
    """Call in a transaction. What it returns holds only once that has been committed."""
    parts, buckets = checkpoint.parts, {}
    stale = {n for key, n in before.buckets.items() if parts.get(key) is not before.parts[key]}
    newest, filled = max(before.buckets.values(), default=0), _BUCKET_BYTES
    for key, part in parts.items():
        n = before.buckets.get(key)
        if n is None:
            if filled >= _BUCKET_BYTES:
                newest, filled = newest + 1, 0
            filled += len(part)
            n = newest
            stale.add(n)
        buckets[key] = n
    members: dict[int, Parts] = {n: {} for n in stale}
    for key, n in buckets.items():
        if n in stale:
            members[n][key] = parts[key]
    if not before.buckets:
        db.execute("DELETE FROM checkpoint_parts")
    for n, bucket in members.items():
        db.execute("DELETE FROM checkpoint_parts WHERE n = ?", (n,))
        if bucket:
            body = zlib.compress(msgspec.json.encode(bucket), 1)
            db.execute("INSERT INTO checkpoint_parts VALUES (?, ?)", (n, body))
    state = zlib.compress(checkpoint.state, 1)
    db.execute("REPLACE INTO checkpoint VALUES (1, ?, ?)", (position, state))
    return Stored(parts, buckets)
