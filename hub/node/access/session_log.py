"""Sign-ins and sign-outs, kept in the projects' own logs.

A sign-out is logged in `default` and in each project of the caller, and any of them is enough to
refuse the cookie. So it reaches every node and outlives a restart, and one project's damaged file
neither locks people out of the others nor lets an ended session back in.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Protocol

from hub.node.access.callers import Caller
from hub.node.access.sessions import Session
from hub.project import Project
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import UnavailableError

# How long one slow project may hold up a sign-in or a sign-out. Its record is stored later.
_PATIENCE_SECONDS = 5


class Projects(Protocol):
    @property
    def names(self) -> list[str]: ...

    @property
    def open_projects(self) -> dict[str, Project]: ...

    def use_project(self, name: str) -> contextlib.AbstractAsyncContextManager[Project]: ...


class SessionLog:
    def __init__(self, projects: Projects) -> None:
        self._projects = projects

    async def sign_in(self, caller: Caller) -> None:
        async def add(project: Project) -> None:
            await project.commands.audit(caller.name, "sign_in", project.settings.name)

        await self._in_each(self._projects_of(caller), add)

    async def sign_out(self, session: Session, caller: Caller | None) -> bool:
        """Whether any project has stored it yet. Someone who is no member may be one again."""
        own, stored = self._projects_of(caller), []

        async def add(project: Project) -> None:
            name = project.settings.name
            is_stored = await project.commands.sign_out(
                session.name, session.id, session.expires_at
            )
            stored.append(is_stored)
            if name in own:
                await project.commands.audit(session.name, "sign_out", name)

        await self._in_each([DEFAULT_PROJECT, *own], add)
        return any(stored)

    async def catch_up(self, caller: Caller, wanted: str) -> None:
        """Hear of sign-outs on other nodes. Raises `UnavailableError` if no log can say."""
        own = self._projects_of(caller)
        # The project that is asked for comes first, so that no other can slow the request down.
        first = [wanted] if wanted in own else []
        for name in dict.fromkeys([*first, *own, DEFAULT_PROJECT]):
            with contextlib.suppress(UnavailableError):
                async with self._projects.use_project(name) as project:
                    await project.pipeline.sync()
                    return
        raise UnavailableError("no project that knows of this session is open")

    def has_ended(self, session: Session) -> bool:
        return any(
            project.queries.has_signed_out(session.name, session.id, session.expires_at)
            for project in self._projects.open_projects.values()
        )

    def _projects_of(self, caller: Caller | None) -> list[str]:
        return [name for name in self._projects.names if caller and caller.role_in(name)]

    async def _in_each(self, names: list[str], add: Callable[[Project], Awaitable[None]]) -> None:
        async def in_one(name: str) -> None:
            with contextlib.suppress(UnavailableError, TimeoutError):
                async with (
                    asyncio.timeout(_PATIENCE_SECONDS),
                    self._projects.use_project(name) as project,
                ):
                    await add(project)

        await asyncio.gather(*map(in_one, set(names)))
