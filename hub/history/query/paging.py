"""What the list queries share: filters, and pages that new rows cannot shift."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from hub.wire.base import InvalidInputError, Wire

Limit = Annotated[int, msgspec.Meta(ge=1)]
Cursor = Annotated[str, msgspec.Meta(pattern="^[0-9]{1,15}$")]
MAX_ROWS = 1000


class Page(Wire, kw_only=True):
    """A `limit` above 1,000 gives 1,000."""

    limit: Limit | None = None
    cursor: Cursor | None = None

    def size(self, default: int) -> int:
        return min(self.limit or default, MAX_ROWS)


class Where:
    def __init__(self) -> None:
        self._clauses: list[str] = []
        self.values: list[Any] = []

    def __str__(self) -> str:
        return " AND ".join(self._clauses) or "true"

    def add(self, clause: str, *values: Any) -> "Where":
        """Add a clause, unless a value that it needs was not given."""
        if None not in values:
            self._clauses.append(clause)
            self.values += values
        return self

    def among(self, column: str, words: Sequence[str] | None) -> "Where":
        return self.add(f"{column} IN ({','.join('?' * len(words))})", *words) if words else self

    def before(self, column: str, page: Page) -> "Where":
        return self.add(f"{column} < ?", None if page.cursor is None else int(page.cursor))


def split_page(rows: list[Any], size: int) -> tuple[list[Any], str | None]:
    """From up to `size + 1` rows that start with their key: the page, and the next cursor."""
    return rows[:size], str(rows[size - 1][0]) if len(rows) > size else None


def read_words(name: str, text: str | None, allowed: Sequence[str]) -> list[str] | None:
    words = list(dict.fromkeys(word.strip() for word in text.split(","))) if text else None
    for word in words or ():
        if word not in allowed:
            raise InvalidInputError(f"{name}: expected {', '.join(allowed)}; got {word[:100]!r}")
    return words
