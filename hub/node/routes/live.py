"""What is happening now: live state, sources and metrics."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from hub.history.query.runs import recent
from hub.node.access.checks import Access
from hub.node.http.addresses import has_prefix, project_name
from hub.node.http.protocol import SEND_NOW
from hub.node.http.routing import JSON, Routes
from hub.node.http.sockets import push, send_all
from hub.node.node import Node
from hub.node.questions import GetMetrics
from hub.outputs.broadcast.live import LiveFilter
from hub.outputs.metrics.prometheus import CONTENT_TYPE
from hub.project import Project
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.live import LiveState, RecentRuns
from hub.wire.status import Identity, Pulse, SourceList

routes = Routes()


@routes.add("GET", "/api/whoami", "none")
async def whoami(request: Request) -> Identity:
    """Whether the hub has tokens, and the name, role and sources of the one that was sent."""
    access: Access = request.app.state.access
    if (caller := await access.identify_if_given(request)) is None:
        return Identity(access.secured)
    if has_prefix(request):
        access.check_project(request, caller)
    role = caller.role_in(project_name(request)) or caller.best_role
    return Identity(access.secured, caller.name, role, list(caller.sources) or None)


@routes.add("GET", "/api/live", "read", gives=LiveState)
async def live_state(project: Project, wanted: LiveFilter) -> Response:
    """The runs that are running, waiting or idle, and the alerts now firing."""
    return Response(await project.live.state(wanted), media_type=JSON)


@routes.add("GET", "/api/live/recent", "read")
async def recent_runs(project: Project) -> RecentRuns:
    """The runs that ended or were lost in the last five minutes, or whose alert still fires."""
    return await project.queries.history(recent.recent_runs, project.queries.now())


@routes.add("WS", "/ws/live", "read")
async def live_socket(project: Project, websocket: WebSocket, wanted: LiveFilter) -> None:
    await websocket.accept()
    with project.live.watch(wanted, websocket.scope.get(SEND_NOW)) as viewer:
        await push(websocket, send_all(websocket, viewer.next_frame))


@routes.add("GET", "/api/pulse", "read")
async def pulse(project: Project) -> Pulse:
    """Activity over the last two minutes."""
    return project.pulse.read()


@routes.add("GET", "/api/sources", "read")
async def sources(project: Project) -> SourceList:
    """The latest sources, refused events and unknown types."""
    listed = project.queries.sources()
    listed.refused = sorted([*listed.refused, *project.ingest.denied], key=lambda one: -one.at_ms)
    return listed


@routes.add("GET", "/metrics", "read", media="text/plain")
async def metrics(node: Node, request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    name = project_name(request)
    text = await node.ask(name, GetMetrics())
    # Only with one project, or each would see the others' load.
    if name == DEFAULT_PROJECT:
        text += await node.process_metrics.render()
    return Response(text, media_type=CONTENT_TYPE)
