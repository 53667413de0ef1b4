"""Commands: sending one to a run, following it, and fetching or claiming those that are pending."""

import asyncio
import contextlib
from collections.abc import Sequence

from starlette.requests import Request

from hub.history.query import commands
from hub.history.query.runs import runs
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, found
from hub.outputs.broadcast.commands import Batches
from hub.parsing.units import parse_duration
from hub.project import Project
from hub.wire.base import InvalidInputError, Name, Wire
from hub.wire.commands import Command, CommandFrame, NewCommand, PendingCommands

routes = Routes()
_MAX_WAIT_MS = 60_000


class LongPoll(Wire):
    wait: str = "0"

    @property
    def wait_seconds(self) -> float:
        try:
            return min(parse_duration(self.wait), _MAX_WAIT_MS) / 1000
        except InvalidInputError as error:
            raise InvalidInputError(f"wait: {error}") from None


class PendingQuery(LongPoll):
    source: Name = "http"


class UnclaimedQuery(LongPoll):
    agent: Name | None = None


class ClaimQuery(Wire):
    source: Name = "http"
    epoch: str = ""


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
    batches = project.command_feed.follow(query.source, claimed=True)
    return await _first_of(project, batches, query.wait_seconds)


@routes.add("GET", "/api/commands/unclaimed", "ingest")
async def unclaimed_commands(
    project: Project, request: Request, query: UnclaimedQuery
) -> PendingCommands:
    """Up to 100 answers to durable waits, as soon as one needs a worker or `wait` is over."""
    batches = project.command_feed.follow_unclaimed(query.agent, caller_of(request).sources)
    return await _first_of(project, batches, query.wait_seconds)


@routes.add("POST", "/api/commands/{id}/claim", "ingest")
async def claim_command(
    project: Project, request: Request, id: str, query: ClaimQuery
) -> CommandFrame:
    """Take the answer to a durable wait. Only the first source and epoch that asks gets it."""
    sources = caller_of(request).sources
    project.ingest.limited_to(sources).check_source(query.source)
    await _check_exists(project, id, sources)
    return await project.commands.claim(id, query.source, query.epoch, sources)


@routes.add("POST", "/api/commands/{id}/offer", "operator")
async def offer_command(project: Project, request: Request, id: str) -> Command:
    """Let another worker claim an answer that is stuck. The first may have acted on it."""
    await _check_exists(project, id, ())
    return await project.commands.offer_again(id, by=caller_of(request).name)


async def _check_exists(project: Project, id: str, sources: Sequence[str]) -> None:
    """To a token that is limited to some sources, the commands of all others do not exist."""
    command = await project.queries.history(commands.find_command, id)
    is_seen = command is not None and project.commands.permits(sources, command)
    found(command if is_seen else None, "command", id)


async def _first_of(project: Project, batches: Batches, seconds: float) -> PendingCommands:
    await project.pipeline.sync()
    async with project.pipeline.topology.while_in_step(), contextlib.aclosing(batches):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return PendingCommands(await anext(batches, []))
    return PendingCommands([])


@routes.add("GET", "/api/commands/{id}", "read")
async def get_command(project: Project, id: str) -> Command:
    """One command, with what has come of it."""
    return found(await project.queries.history(commands.find_command, id), "command", id)
