"""Commands: sending one to a run, following it, and fetching those that wait for a source."""

import asyncio
import contextlib

from starlette.requests import Request

from hub.history.query import commands, runs
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, found
from hub.parsing.units import parse_duration
from hub.project import Project
from hub.wire.base import InvalidInputError, Name, Wire
from hub.wire.commands import Command, NewCommand, PendingCommands

routes = Routes()
_MAX_WAIT_MS = 60_000


class PendingQuery(Wire):
    source: Name = "http"
    wait: str = "0"

    @property
    def wait_seconds(self) -> float:
        try:
            return min(parse_duration(self.wait), _MAX_WAIT_MS) / 1000
        except InvalidInputError as error:
            raise InvalidInputError(f"wait: {error}") from None


@routes.add("POST", "/api/runs/{id}/commands", "operator", status=202)
async def send_command(project: Project, request: Request, id: str, body: NewCommand) -> Command:
    """Ask a run's producer to cancel, pause or go on, or answer one of its waits."""
    ended = None
    if not project.queries.is_unended(id):
        ended = found(await project.queries.history(runs.find_run, id), "run", id)
    return await project.commands.send(id, body, by=caller_of(request).name, ended=ended)


@routes.add("GET", "/api/commands/pending", "ingest")
async def pending_commands(
    project: Project, request: Request, query: PendingQuery
) -> PendingCommands:
    """A source's pending commands, as soon as it has any or `wait` is over (60s at most)."""
    project.ingest.limited_to(caller_of(request).sources).check_source(query.source)
    seconds = query.wait_seconds
    await project.pipeline.sync()
    batches = project.command_feed.follow(query.source)
    async with project.pipeline.topology.while_in_step(), contextlib.aclosing(batches):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return PendingCommands(await anext(batches, []))
    return PendingCommands([])


@routes.add("GET", "/api/commands/{id}", "read")
async def get_command(project: Project, id: str) -> Command:
    """One command, with what has come of it."""
    return found(await project.queries.history(commands.find_command, id), "command", id)
