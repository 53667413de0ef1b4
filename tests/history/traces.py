"""Finds marked words in a data folder's bytes, whether or not SQLite still counts them as data."""

import contextlib
import re
import shutil
import sqlite3
import tempfile
import zlib
from pathlib import Path

from tests.support import PATIENCE

# The search index leaves out the start that a word shares with the one before, so ends are sought.
_END = re.compile(rb"(?=([0-9a-f]{10}zq))")
_ZLIB_START = re.compile(rb"\x78[\x01\x9c]")


def marked_word(dice):
    return f"w{dice.getrandbits(72):018x}zq"


def found_in(folder, words):
    """Those of the words that some file holds, plain or compressed."""
    with tempfile.TemporaryDirectory() as scratch:
        for path in Path(folder).iterdir():
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(path, scratch)
        pieces = [path.read_bytes() for path in Path(scratch).iterdir()]
        # A large value is spread over pages, so it can be unpacked only when it is read as a row.
        for path in Path(scratch).glob("*.db"):
            pieces += _blobs(path)
    ends = {end for piece in pieces for text in _unpacked(piece) for end in _END.findall(text)}
    return {word for word in words if word[-12:].encode() in ends}


def wait_until_erased(hub, word):
    def is_gone():
        # The copy of a file that is being written may be torn.
        with contextlib.suppress(sqlite3.DatabaseError):
            return not found_in(hub.data, [word])

    hub.wait_for(is_gone, PATIENCE)


def _blobs(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [row for (table,) in tables for row in db.execute(f"SELECT * FROM {table}")]
    return [value for row in rows for value in row if isinstance(value, bytes)]


def _unpacked(data):
    yield data
    for start in _ZLIB_START.finditer(data):
        stream, parts = zlib.decompressobj(), []
        with contextlib.suppress(zlib.error):
            for at in range(start.start(), len(data), 256):
                parts.append(stream.decompress(data[at : at + 256]))
                if stream.eof:
                    break
        yield b"".join(parts)
