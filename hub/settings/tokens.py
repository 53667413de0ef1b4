"""Access tokens: the three flags and the `[[tokens]]` tables, in one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hub.parsing import values
from hub.wire.base import InvalidInputError
from hub.wire.status import TokenRole

_MAX_NAME_CHARS = 100


@dataclass(frozen=True)
class Token:
    # A flag's token is named after its role.
    name: str
    token: str = field(repr=False)
    role: TokenRole
    # Patterns of the sources that an ingest token is limited to. With none, it has no limit.
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.sources and self.role != "ingest":
            raise InvalidInputError("sources: only an ingest token can be limited to sources")


def read_name(value: object) -> str:
    name = values.text(value)
    if len(name) > _MAX_NAME_CHARS or not name.isprintable():
        raise InvalidInputError(f"expected at most {_MAX_NAME_CHARS} printable characters")
    if name.startswith("rule:"):
        raise InvalidInputError("rule: marks the commands of alert rules; choose another name")
    return name


def read_sources(value: object) -> tuple[str, ...]:
    if value == []:
        raise InvalidInputError('expected a pattern such as "ci-*", or a list of at least one')
    return tuple(map(values.text, value if isinstance(value, list) else [value]))


def check_distinct(tokens: Sequence[Token]) -> None:
    """A token must give one role, and a name in history must mean one token."""
    by_secret: dict[str, Token] = {}
    by_name: dict[str, Token] = {}
    for token in tokens:
        same = by_secret.setdefault(token.token, token)
        if same is not token:
            raise InvalidInputError(
                f"tokens must all differ, but {same.name!r} and {token.name!r} are the same"
            )
        if by_name.setdefault(token.name, token) is not token:
            raise InvalidInputError(
                f"two tokens are named {token.name!r}; a flag's token is named after its role"
            )
