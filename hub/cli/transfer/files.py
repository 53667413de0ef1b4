"""The files that commands read and write. A failure is a sentence that names the file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import IO

from hub.wire.base import InvalidInputError


def open_input(file: str) -> FileIO:
    """A file, or standard input for `-`. It is unbuffered, so a read returns what a pipe holds."""
    try:
        return FileIO(sys.stdin.fileno(), closefd=False) if file == "-" else FileIO(file)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file!r}: {error.strerror}.") from None


@contextmanager
def new_file(path: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, and that only its owner can read."""
    try:
        if path.exists() and not path.is_file():
            raise InvalidInputError(f"{str(path)!r} is a folder or a device: give a file's name.")
        _refuse_to_replace(path, replace)
        handle, name = tempfile.mkstemp(".part", ".livehub-", path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
            _refuse_to_replace(path, replace)
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from None


def cannot_write(path: Path, error: OSError) -> InvalidInputError:
    return InvalidInputError(f"Cannot write {str(path)!r}: {error.strerror}.")


def _refuse_to_replace(path: Path, replace: bool) -> None:
    if not replace and (path.exists() or path.is_symlink()):
        raise InvalidInputError(f"{str(path)!r} exists: choose another name, or add --force.")
