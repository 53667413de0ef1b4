"""Writes files that appear whole or not at all, and that only their owner can read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hub.wire.base import InvalidInputError


@contextmanager
def new_file(path: Path, *, replace: bool) -> Iterator[IO[bytes]]:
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
