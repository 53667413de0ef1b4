"""Access tokens: the three flags and the `[[tokens]]` tables, in one shape."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hub.parsing import values
from hub.wire.base import InvalidInputError
from hub.wire.status import TokenRole

DEFAULT_PROJECT = "default"
_MAX_NAME_CHARS = 100


@dataclass(frozen=True)
class Grant:
    """A role in some projects. With none named, an admin has all, and others `default` alone."""

    role: TokenRole
    projects: tuple[str, ...] = ()

    def covers(self, project: str) -> bool:
        if self.projects:
            return project in self.projects
        return self.role == "admin" or project == DEFAULT_PROJECT


@dataclass(frozen=True)
class Token:
    # A flag's token is named after its role.
    name: str
    token: str = field(repr=False)
    role: TokenRole
    # Patterns of the sources that an ingest token is limited to. With none, it has no limit.
    sources: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.sources and self.role != "ingest":
            raise InvalidInputError("sources: only an ingest token can be limited to sources")

    @property
    def grant(self) -> Grant:
        return Grant(self.role, self.projects)


def read_project_name(value: object) -> str:
    name = values.text(value)
    if not re.fullmatch("[a-z0-9-]{1,40}", name):
        raise InvalidInputError(
            f"a project's name is up to 40 lower-case letters, digits and hyphens, not {name!r}"
        )
    return name


def read_projects(value: object) -> tuple[str, ...]:
    if value == []:
        raise InvalidInputError('expected a list of at least one project, such as ["billing"]')
    return tuple(map(read_project_name, value if isinstance(value, list) else [value]))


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
