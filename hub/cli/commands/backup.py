"""`livehub backup`: a consistent copy of a running hub's data."""

import os
from pathlib import Path

from rich.filesize import decimal
from rich.progress import DownloadColumn

from hub.cli.display.terminal import progress, say
from hub.cli.options import Flag
from hub.cli.remote import LOCAL, Remote
from hub.cli.transfer.files import new_file
from hub.wire.base import InvalidInputError

_SQLITE_HEADER = b"SQLite format 3\0"


def backup(file: Path, /, *, force: Flag = False, remote: Remote = LOCAL) -> None:
    """Copy a running hub's data to one file.

    To restore it, put the file in an empty data folder as history.db.

    Parameters
    ----------
    file
        Where to write the copy.
    force
        Replace the file if it exists.
    """
    with new_file(file, replace=force) as copy, progress(DownloadColumn()) as bar:
        size, chunks = remote.download("/api/backup", {})
        task = bar.add_task("Copying", total=size)
        chunk = next(chunks, b"")
        if not chunk.startswith(_SQLITE_HEADER):
            raise InvalidInputError(f"{remote.base_url} did not answer with a hub's data.")
        while chunk:
            bar.advance(task, copy.write(chunk))
            chunk = next(chunks, b"")
        copy.flush()
        os.fsync(copy.fileno())
    say(f"Wrote {decimal(file.stat().st_size)} to {file}.")
