"""Sign-ins and sign-outs, kept in the projects' own logs.

A sign-out is logged in `default` and in each project of the caller, and any of them is enough to
refuse the cookie. So it outlives a restart, and one project's damaged file neither locks people out
of the others nor lets an ended session back in. A cluster keeps sign-outs where every node reads.
"""

import asyncio
import contextlib
from typing import Protocol, TypeVar

from hub.node.access.callers import Caller
from hub.node.access.sessions import Session
from hub.node.questions import Audit, Question, SignOut
from hub.project import Project
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import UnavailableError

T = TypeVar("T")
# How long one slow project may hold up a sign-in or a sign-out. Its record is stored later.
_PATIENCE_SECONDS = 5


class Projects(Protocol):
    @property
    def names(self) -> list[str]: ...

    @property
    def open_projects(self) -> dict[str, Project]: ...

    def use_project(self, name: str) -> contextlib.AbstractAsyncContextManager[Project]: ...

    async def ask(self, name: str, question: Question[T]) -> T: ...


class SessionLog:
    def __init__(self, projects: Projects) -> None:
        self._projects = projects

    async def sign_in(self, caller: Caller) -> None:
        await self._ask_each(self._projects_of(caller), Audit(caller.name, "sign_in"))

    async def sign_out(self, session: Session, caller: Caller | None) -> bool:
        """Whether it is stored yet. Someone who is no member may be one again."""
        own = self._projects_of(caller)
        is_stored, _ = await asyncio.gather(
            self._store(session, own), self._ask_each(own, Audit(session.name, "sign_out"))
        )
        return is_stored

    async def _store(self, session: Session, own: list[str]) -> bool:
        question = SignOut(session.name, session.id, session.expires_at)
        return any(await self._ask_each([DEFAULT_PROJECT, *own], question))

    async def catch_up(self, caller: Caller, wanted: str) -> None:
        """Hear of all sign-outs so far. Raises `UnavailableError` if no log can say."""
        own = self._projects_of(caller)
        # The project that is asked for comes first, so that no other can slow the request down.
        first = [wanted] if wanted in own else []
        for name in dict.fromkeys([*first, *own, DEFAULT_PROJECT]):
            with contextlib.suppress(UnavailableError):
                async with self._projects.use_project(name):
                    return
        raise UnavailableError("no project that knows of this session is open")

    def has_ended(self, session: Session) -> bool:
        return any(
            project.queries.has_signed_out(session.name, session.id, session.expires_at)
            for project in self._projects.open_projects.values()
        )

    def _projects_of(self, caller: Caller | None) -> list[str]:
        return [name for name in self._projects.names if caller and caller.role_in(name)]

    async def _ask_each(self, names: list[str], question: Question[T]) -> list[T | None]:
        async def ask_one(name: str) -> T | None:
            with contextlib.suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    return await self._projects.ask(name, question)
            return None

        return await asyncio.gather(*map(ask_one, set(names)))


class SharedSessions(Protocol):
    async def store_sign_out(self, session: Session) -> bool: ...

    async def hear_of_sign_outs(self) -> None: ...

    def has_signed_out(self, session: Session) -> bool: ...


class ClusterSessionLog(SessionLog):
    def __init__(self, projects: Projects, cluster: SharedSessions) -> None:
        super().__init__(projects)
        self._cluster = cluster

    async def _store(self, session: Session, own: list[str]) -> bool:
        return await self._cluster.store_sign_out(session)

    async def catch_up(self, caller: Caller, wanted: str) -> None:
        await self._cluster.hear_of_sign_outs()

    def has_ended(self, session: Session) -> bool:
        return self._cluster.has_signed_out(session)
