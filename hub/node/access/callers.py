"""Who is calling, and the role that they have in each project."""

from collections.abc import Iterable
from dataclasses import dataclass

from hub.node.http.routing import Role
from hub.settings.tokens import Grant, Token
from hub.wire.status import TokenRole

# What each role includes, from the most powerful role down.
_INCLUDES: dict[TokenRole, tuple[Role, ...]] = {
    "admin": ("ingest", "read", "operator", "admin"),
    "operator": ("read", "operator"),
    "read": ("read",),
    "ingest": ("ingest",),
}


@dataclass(frozen=True)
class Caller:
    """A token, which has one grant, or a person, who has one for each member that they match."""

    name: str
    grants: tuple[Grant, ...]
    # Patterns of the sources that an ingest token is limited to. With none, it has no limit.
    sources: tuple[str, ...] = ()
    is_person: bool = False

    @classmethod
    def of(cls, token: Token) -> "Caller":
        return cls(token.name, (token.grant,), token.sources)

    @property
    def subject(self) -> str:
        """How a refusal speaks of the caller."""
        return self.name if self.is_person else "this token"

    def role_in(self, project: str) -> TokenRole | None:
        """The most powerful role there. None means that the project must seem not to exist."""
        held = {grant.role for grant in self.grants if grant.covers(project)}
        return next((role for role in _INCLUDES if role in held), None)

    @property
    def best_role(self) -> TokenRole:
        """The most powerful role in any project."""
        held = {grant.role for grant in self.grants}
        return next(role for role in _INCLUDES if role in held)

    def may(self, needed: Role, project: str) -> bool:
        held = (grant.role for grant in self.grants if grant.covers(project))
        return any(needed in _INCLUDES[role] for role in held)

    def readable(self, projects: Iterable[str]) -> list[str]:
        return [name for name in projects if self.may("read", name)]

    def may_somewhere(self, needed: Role) -> bool:
        return any(needed in _INCLUDES[grant.role] for grant in self.grants)
