"""Alert rules: listing, adding, changing and removing them, and trying one on history."""

import contextlib
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, encode, found, json_response
from hub.project import Project
from hub.project.rules import ReplayLines
from hub.settings.rule_kinds import describe_kinds
from hub.wire.base import Problem, UnavailableError, Wire
from hub.wire.rules import ListedRule, NewRule, ReplayResult, RuleKindList, RuleList, RuleToTry

routes = Routes()


@routes.add("GET", "/api/rules", "read")
async def list_rules(project: Project) -> RuleList:
    """The rules in the order that they apply: the settings file's, then those added here."""
    return RuleList(project.rules.list())


@routes.add("POST", "/api/rules", "operator", status=201)
async def add_rule(project: Project, request: Request, body: NewRule) -> ListedRule:
    """Add a rule. It applies at once, to open calls too."""
    return await project.rules.add(body.rule, caller_of(request).name)


@routes.add("GET", "/api/rules/kinds", "read")
async def list_rule_kinds() -> RuleKindList:
    """The keys that each kind of rule takes, with their defaults."""
    return RuleKindList(describe_kinds())


class ReplayOptions(Wire):
    progress: bool = False


@routes.add("POST", "/api/rules/try", "operator", gives=ReplayResult)
async def try_rule(
    project: Project, request: Request, body: RuleToTry, options: ReplayOptions
) -> Response:
    """What a period's history would have raised with a rule. Hanging up stops the work."""
    if body.replaces is not None:
        found(project.rules.find(body.replaces), "rule", body.replaces)
    lines = project.rules.replay(body)
    if options.progress:
        headers = {"x-accel-buffering": "no"}
        return StreamingResponse(_encoded(lines), 200, headers, "application/x-ndjson")
    async with contextlib.aclosing(lines):
        async for line in lines:
            if isinstance(line, ReplayResult):
                return json_response(line)
            if await request.is_disconnected():
                break
    raise ClientDisconnect


async def _encoded(lines: ReplayLines) -> AsyncIterator[bytes]:
    async with contextlib.aclosing(lines):
        try:
            async for line in lines:
                yield encode(line) + b"\n"
        except UnavailableError as error:
            yield encode(Problem(str(error))) + b"\n"


@routes.add("PUT", "/api/rules/{id}", "operator")
async def change_rule(project: Project, request: Request, id: str, body: NewRule) -> ListedRule:
    """Replace a rule that was added here. It keeps its place in the order."""
    found(project.rules.find(id), "rule", id)
    return await project.rules.change(id, body.rule, caller_of(request).name)


@routes.add("DELETE", "/api/rules/{id}", "operator")
async def remove_rule(project: Project, request: Request, id: str) -> None:
    """Remove a rule that was added here."""
    found(project.rules.find(id), "rule", id)
    await project.rules.remove(id, caller_of(request).name)
