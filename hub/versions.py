"""The versions of other software that the hub needs, checked at start to fail in one sentence."""

import sqlite3
from importlib.metadata import version

from hub.wire.base import InvalidInputError

MIN_SQLITE = (3, 34)
# The hub extends classes that these libraries may change in any release. pyproject.toml has the
# same bounds, but installing another package can upgrade past them with only a warning.
MAX_TESTED = {"uvicorn": (0, 58), "nats-py": (2, 17)}


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        raise InvalidInputError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and the hub needs "
            f"{MIN_SQLITE[0]}.{MIN_SQLITE[1]} or later; use a Python that has a newer one"
        )


def check_library(name: str) -> None:
    major, minor = MAX_TESTED[name]
    if tuple(map(int, version(name).split(".")[:2])) > (major, minor):
        raise InvalidInputError(
            f"{name} {version(name)} is newer than this Livehub supports; "
            f"upgrade Livehub, or run: pip install '{name}<{major}.{minor + 1}'"
        )
