"""Zeroes the unused middle of each B-tree page, which SQLite's `secure_delete` overlooks.

When SQLite rebalances a tree, it may leave old copies of rows between a page's cell pointers and
its cells. It zeroes a row when that is deleted, but not those copies. Its only cure is `VACUUM`,
which would stop all writing for as long as it takes to copy the whole file.

Only bytes that SQLite never reads are written here, so a crash part of the way harms nothing.
The layout is that of https://www.sqlite.org/fileformat2.html, sections 1.6 and 1.8.
"""

import os
import sqlite3
import struct
from collections.abc import Iterator
from io import FileIO

_read_file_header = struct.Struct(">16sxx2sB").unpack
_KNOWN_FORMAT = (b"SQLite format 3\0", b"\2\2")
_MAX_RESERVED = 255
# A pointer map is a page that gives the type of each page after it, up to the next map.
_FIRST_MAP = 2
_MAP_ENTRY_BYTES = 5
_BTREE_TYPES = (1, 5)
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_read_header = struct.Struct(">BxxHH").unpack_from
# The page at this offset holds only locks, and Windows refuses to read it.
_LOCK_OFFSET = 2**30


def pointer_maps(db: sqlite3.Connection) -> list[int]:
    """The maps' places among maps, last first, since vacuuming moves pages towards the start."""
    query = "SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum"
    page_size, page_count, has_maps = db.execute(query).fetchone()
    most = 1 + page_count // _pages_a_map(page_size - _MAX_RESERVED)
    return list(reversed(range(most if has_maps else 0)))


def zero(db: sqlite3.Connection, file: FileIO, maps: list[int]) -> None:
    """Zero the gaps in these maps' pages. The journal must be empty, and `db` the only writer."""
    (page_size,) = db.execute("PRAGMA page_size").fetchone()
    file.seek(0)
    # Some builds of SQLite reserve the end of each page, which moves every map but the first.
    magic, versions, reserved = _read_file_header(file.read(21))
    if (magic, versions) != _KNOWN_FORMAT:
        raise sqlite3.NotSupportedError("this SQLite writes a file format that is not known")
    length = _pages_a_map(page_size - reserved) * page_size
    for place in maps:
        start = (_FIRST_MAP - 1) * page_size + place * length
        end = start + length
        if start == _LOCK_OFFSET:
            start += page_size
        for offset, size in _used_gaps(_read(file, start, end - start, page_size), page_size):
            file.seek(start + offset)
            file.write(bytes(size))
    os.fsync(file.fileno())
    # Or the writer would put the old bytes back from its cache.
    db.execute("PRAGMA shrink_memory")


def _pages_a_map(usable_bytes: int) -> int:
    return 1 + usable_bytes // _MAP_ENTRY_BYTES


def _read(file: FileIO, start: int, length: int, page_size: int) -> bytes:
    if start < _LOCK_OFFSET < start + length:
        before = _read(file, start, _LOCK_OFFSET - start, page_size)
        rest = length - len(before) - page_size
        return before + bytes(page_size) + _read(file, _LOCK_OFFSET + page_size, rest, page_size)
    file.seek(start)
    return file.read(length)


def _used_gaps(pages: bytes, page_size: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each gap that is not all zeros, in a map and the pages after it."""
    zeros = bytes(page_size)
    types = pages[:page_size:_MAP_ENTRY_BYTES]
    for page, page_type in zip(range(page_size, len(pages), page_size), types, strict=False):
        if page_type not in _BTREE_TYPES:
            continue
        kind, cells, first_cell = _read_header(pages, page)
        if kind not in _HEADER_BYTES or first_cell > page_size:
            continue
        start, end = page + _HEADER_BYTES[kind] + 2 * cells, page + first_cell
        if start < end and pages[start:end] != zeros[: end - start]:
            yield start, end - start
