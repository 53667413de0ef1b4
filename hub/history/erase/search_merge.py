"""Merges the whole search index in short steps, which is what takes deleted words out of it.

FTS5 deletes a word by adding a note that names it, and drops both only when they are merged into
the oldest segment. Its `optimize` does that in one long transaction. Its `merge` with a negative
number works in steps, but in SQLite 3.40 and older adds a level each time, and the index breaks at
2,000. Its `secure-delete` needs 3.42, and older versions then cannot read the file.

So `begin` does what that negative merge does, without the extra level: it lists every segment on
one level. The record is described in https://www.sqlite.org/fts5.html, as the structure record.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from hub.storage import transaction

# With too few, the index gives back space so late that expiry for size deletes too much.
_PAGES_A_STEP = 500
_KNOWN_VERSION = 4
_STRUCTURE_ID = 10
_COOKIE_BYTES = 4
# High enough that everyday merges, which climb from level 0, seldom rewrite the merged segment.
_LEVEL = 16


def merge_some(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", (_PAGES_A_STEP,))


def begin(db: sqlite3.Connection, path: Path) -> None:
    """Call `step` after this until it says that the merge is done."""
    # FTS5 leaves a lone segment alone, so this makes two more.
    db.execute("INSERT INTO search (rowid, text) VALUES (0, 'x')")
    db.execute("INSERT INTO search (search, rowid, text) VALUES ('delete', 0, 'x')")
    # FTS5 reads the record again only when another connection has written to the file.
    with closing(sqlite3.connect(path, isolation_level=None)) as other, transaction(other):
        other.execute("PRAGMA secure_delete = ON")
        cookie, writes, segments, _ = _structure(other)
        numbers = [_LEVEL + 1, len(segments), writes, *[0, 0] * _LEVEL, 0, len(segments)]
        numbers += [number for segment in segments for number in segment]
        record = cookie + b"".join(map(_varint, numbers))
        other.execute("UPDATE search_data SET block = ? WHERE id = ?", (record, _STRUCTURE_ID))
    merge_some(db)


def step(db: sqlite3.Connection) -> bool:
    """Merge some more, unless the merge is done. Says whether it was."""
    *_, is_merging = _structure(db)
    if is_merging:
        merge_some(db)
    return not is_merging


def _structure(db: sqlite3.Connection) -> tuple[bytes, int, list[tuple[int, ...]], bool]:
    """The segments come oldest first, each as its id, first page and last page."""
    query = "SELECT block FROM search_data WHERE id = ?"
    (record,) = db.execute(query, (_STRUCTURE_ID,)).fetchone()
    version = db.execute("SELECT v FROM search_config WHERE k = 'version'").fetchone()
    # A later layout of the record announces itself with a byte that starts no count of levels.
    if version != (_KNOWN_VERSION,) or record[_COOKIE_BYTES] == 0xFF:
        raise sqlite3.NotSupportedError("the search index has a format that is not known")
    numbers = _varints(record[_COOKIE_BYTES:])
    level_count, _, writes = next(numbers), next(numbers), next(numbers)
    segments: list[tuple[int, ...]] = []
    is_merging = False
    for level in range(level_count):
        merging, count = next(numbers), next(numbers)
        segments[:0] = [(next(numbers), next(numbers), next(numbers)) for _ in range(count)]
        is_merging |= level >= _LEVEL and merging > 0
    return record[:_COOKIE_BYTES], writes, segments, is_merging


def _varints(data: bytes) -> Iterator[int]:
    """Seven bits a byte, high ones first. No number here is large enough for the ninth byte."""
    number = 0
    for byte in data:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            yield number
            number = 0


def _varint(number: int) -> bytes:
    encoded = [number & 0x7F]
    while number > 0x7F:
        number >>= 7
        encoded.append(number & 0x7F | 0x80)
    return bytes(reversed(encoded))
