"""What is happening now: live state, health and sources."""

import difflib

from starlette.responses import Response
from starlette.websockets import WebSocket

from hub import __version__
from hub.broadcast.live import LiveFilter
from hub.service import Hub
from hub.web.protocol import SEND_NOW
from hub.web.routing import Routes, json_response
from hub.web.sockets import push, send_all
from hub.wire.events import NATIVE_TYPES
from hub.wire.live import LiveState
from hub.wire.status import Health, Pulse, SourceList, SourceStatus, UnknownType

routes = Routes()
_MOST_SOURCES = 500


@routes.add("GET", "/healthz", "none", gives=Health)
async def health(hub: Hub) -> Response:
    """200 when the hub can do its job, else 503 with the reason."""
    problem = hub.problem
    answer = Health("unavailable" if problem else "ok", __version__, problem, hub.history_since_ms)
    answer.lease_holder = hub.lease_holder
    return json_response(answer, 503 if problem else 200)


@routes.add("GET", "/api/live", "read")
async def live_state(hub: Hub, wanted: LiveFilter) -> LiveState:
    """The runs that are running, waiting or idle, and the alerts now firing."""
    return hub.live.state(wanted)


@routes.add("WS", "/ws/live", "read")
async def live_socket(hub: Hub, websocket: WebSocket, wanted: LiveFilter) -> None:
    await websocket.accept()
    with hub.live.watch(wanted, websocket.scope.get(SEND_NOW)) as viewer:
        await push(websocket, send_all(websocket, viewer.next_frame))


@routes.add("GET", "/api/pulse", "read")
async def pulse(hub: Hub) -> Pulse:
    """Activity over the last two minutes."""
    return hub.pulse.read()


@routes.add("GET", "/api/sources", "read")
async def sources(hub: Hub) -> SourceList:
    """The latest sources, refused events and unknown types."""
    state, hosted = hub.engine.state, hub.engine.registry.by_host
    latest = sorted(state.sources.values(), key=lambda s: (not s.nodes, -(s.last_event_at or 0)))
    return SourceList(
        sources=[
            SourceStatus(
                name=source.name,
                connected=bool(source.nodes),
                last_event_at_ms=source.last_event_at,
                last_event_type=source.last_event_type,
                events=source.events,
                refused=source.refused,
                dropped=source.dropped,
                live_runs=sum(r.status != "lost" for r in hosted.get(source.name, {}).values()),
            )
            for source in latest[:_MOST_SOURCES]
        ],
        refused=state.refused[::-1],
        unknown=[
            UnknownType(name, seen.count, seen.source, seen.last_at, _nearest_type(name))
            for name, seen in reversed(state.unknown.items())
        ],
    )


def _nearest_type(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name[:40].lower(), NATIVE_TYPES, 1, 0.7)), None)
