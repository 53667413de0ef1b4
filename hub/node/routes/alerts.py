"""Alerts: subscribing, listing, acknowledging, silencing, and how their delivery is going."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket

from hub.history.lanes import report
from hub.history.query.alerts import alerts
from hub.history.query.paging import Page
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, encode, found
from hub.node.http.sockets import GONE, push
from hub.outputs.broadcast.alerts import Frame
from hub.project import Project
from hub.wire.alerts import (
    Alert,
    AlertHeartbeat,
    AlertList,
    DeliveryList,
    Gap,
    NewSilence,
    Silence,
    SilenceList,
    TargetList,
    TrialList,
)
from hub.wire.base import Wire

routes = Routes()
_RESTARTING = 1012


class Subscription(alerts.AlertFilter, kw_only=True):
    after: str | None = None


def _frames(
    project: Project, query: Subscription, cursor: str | None
) -> AsyncGenerator[Frame, None]:
    kinds, severities = query.kinds, query.severities

    def wanted(alert: Alert) -> bool:
        return (
            (kinds is None or alert.kind in kinds)
            and (severities is None or alert.severity in severities)
            and query.agent in (None, *alert.agents)
        )

    return project.alerts.subscribe(cursor or query.after, wanted)


@routes.add("WS", "/ws/alerts", "read")
async def alert_socket(project: Project, websocket: WebSocket, query: Subscription) -> None:
    frames = _frames(project, query, websocket.headers.get("last-event-id"))

    async def send() -> None:
        async with contextlib.aclosing(frames):
            with contextlib.suppress(*GONE):
                async for frame in frames:
                    await websocket.send_text(encode(frame).decode())
                await websocket.close(_RESTARTING, "the hub is stopping")

    await websocket.accept()
    await push(websocket, send())


@routes.add("GET", "/api/alerts/stream", "read", media="text/event-stream")
async def alert_stream(project: Project, request: Request, query: Subscription) -> Response:
    """Alert changes as server-sent events."""
    # The header wins: a browser reconnects to the same address, with a newer cursor there.
    frames = _frames(project, query, request.headers.get("last-event-id"))

    async def lines() -> AsyncIterator[bytes]:
        async with contextlib.aclosing(frames):
            async for frame in frames:
                if isinstance(frame, Gap):
                    yield b"data: %b\n\n" % encode(frame)
                elif isinstance(frame, AlertHeartbeat):
                    yield b"id: %b\n: heartbeat\n\n" % frame.cursor.encode()
                else:
                    yield b"id: %b\ndata: %b\n\n" % (frame.cursor.encode(), encode(frame))

    headers = {"x-accel-buffering": "no"}
    return StreamingResponse(lines(), media_type="text/event-stream", headers=headers)


@routes.add("GET", "/api/alerts", "read")
async def list_alerts(project: Project, wanted: alerts.StoredAlertFilter, page: Page) -> AlertList:
    """Alerts, newest first."""
    query = report(alerts.list_alerts) if wanted.q else alerts.list_alerts
    return await project.queries.history(query, wanted, page)


@routes.add("POST", "/api/alerts/{id}/acknowledge", "operator")
async def acknowledge(project: Project, request: Request, id: str) -> Alert:
    """Mark a firing alert as seen. It goes on firing until it ends."""
    await project.commands.acknowledge(id, by=caller_of(request).name)
    return found(await project.queries.history(alerts.find_alert, id), "alert", id)


@routes.add("GET", "/api/silences", "read")
async def list_silences(project: Project) -> SilenceList:
    """The silences in force, newest first."""
    return SilenceList(project.queries.silences())


@routes.add("POST", "/api/silences", "operator", status=201)
async def add_silence(project: Project, request: Request, body: NewSilence) -> Silence:
    """Hold back the alerts that match, for a time."""
    return await project.commands.add_silence(body, by=caller_of(request).name)


@routes.add("DELETE", "/api/silences/{id}", "operator")
async def end_silence(project: Project, request: Request, id: str) -> None:
    """End a silence. What it held back and is still firing is then delivered."""
    found(await project.commands.end_silence(id, by=caller_of(request).name), "silence", id)


class DeliveryFilter(Wire):
    alert_id: str | None = None


@routes.add("GET", "/api/deliveries", "read")
async def list_deliveries(project: Project, wanted: DeliveryFilter) -> DeliveryList:
    """Each target's state, and the latest deliveries, newest first."""
    return await project.queries.deliveries(wanted.alert_id)


@routes.add("GET", "/api/targets", "read")
async def list_targets(project: Project) -> TargetList:
    """Each target's state alone."""
    return TargetList(project.deliveries.describe())


class TargetChoice(Wire):
    target: str | None = None


@routes.add("POST", "/api/alerts/test", "admin")
async def try_targets(project: Project, request: Request, only: TargetChoice) -> TrialList:
    """Send a test alert to each target, or to the one with this id, and say how it went."""
    if only.target is not None:
        _check_target(project, only.target)
    await project.commands.audit(caller_of(request).name, "target.test", only.target or "*")
    return TrialList(await project.deliveries.try_each(only.target))


@routes.add("POST", "/api/targets/{id}/retry", "admin")
async def retry_target(project: Project, request: Request, id: str) -> None:
    """Send what a target is owed at once, whatever pause or backoff it is under."""
    _check_target(project, id)
    await project.deliveries.retry(id)
    await project.commands.audit(caller_of(request).name, "target.retry", id)


def _check_target(project: Project, id: str) -> None:
    found(next((one for one in project.deliveries.describe() if one.id == id), None), "target", id)
