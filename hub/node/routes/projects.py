"""The hub as a whole: its health, its projects, and reading its settings again."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from hub.node.access.checks import caller_of
from hub.node.http.addresses import has_prefix, project_name
from hub.node.http.routing import Routes, json_response
from hub.node.node import Node
from hub.node.questions import GetStatus
from hub.wire.base import UnavailableError
from hub.wire.status import Health, ProjectList, ProjectStatus, Reloaded

routes = Routes()


@routes.add("GET", "/healthz", "none", gives=Health)
async def health(node: Node, request: Request) -> Response:
    """200 when the hub can do its job, else 503 with the reason."""
    # A stranger hears of the hub as a whole under any name, and so learns of no project.
    caller = await node.access.identify(request) if has_prefix(request) else None
    if caller is None:
        answer = await node.health()
    else:
        node.access.check_project(request, caller)
        answer = await node.health_of(project_name(request))
    return json_response(answer, 503 if answer.error else 200)


@routes.add("GET", "/api/projects", "read", in_any_project=True)
async def list_projects(node: Node, request: Request) -> ProjectList:
    """The projects that the caller may read, with their runs, alerts and nodes."""
    caller, cluster = caller_of(request), node.cluster

    async def describe(name: str) -> ProjectStatus:
        role = caller.role_in(name) or "read"
        try:
            status = await node.ask(name, GetStatus(role), wait=False)
        except UnavailableError as error:
            status = ProjectStatus(name, role, error=str(error))
        status.nodes = cluster.holders(name) if cluster else None
        return status

    names = caller.readable(node.names)
    listed = await asyncio.gather(*map(describe, names))
    return ProjectList(listed, cluster.nodes(names) if cluster else None)


@routes.add("POST", "/api/reload", "admin", in_any_project=True)
async def reload_settings(node: Node, request: Request) -> Reloaded:
    """Read the settings file again. A bad file changes nothing."""
    caller = caller_of(request)
    if not all(caller.may("admin", name) for name in node.names):
        raise HTTPException(403, "this needs an admin of every project")
    return await node.reload(caller.name)
