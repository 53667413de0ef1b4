"""Alerts: subscribing, listing, acknowledging and silencing."""

import contextlib
import secrets
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket

from hub.broadcast.alerts import Frame
from hub.engine.alerts import MOST_SILENCES
from hub.engine.policy import DEFAULTS, matches
from hub.engine.records import Acknowledge, AddSilence, EndSilence
from hub.history import alerts
from hub.history.paging import Page
from hub.service import Hub
from hub.web.routing import Routes, encode, found
from hub.web.sockets import GONE, push
from hub.wire.alerts import (
    SEVERITIES,
    Alert,
    AlertHeartbeat,
    AlertList,
    Gap,
    Matchers,
    NewSilence,
    Silence,
    SilenceList,
)
from hub.wire.base import InvalidInputError

routes = Routes()
_RESTARTING = 1012


class Subscription(alerts.AlertFilter, kw_only=True):
    after: str | None = None


def _frames(hub: Hub, query: Subscription, cursor: str | None) -> AsyncGenerator[Frame, None]:
    kinds, severities = query.kinds, query.severities

    def wanted(alert: Alert) -> bool:
        return (
            (kinds is None or alert.kind in kinds)
            and (severities is None or alert.severity in severities)
            and query.agent in (None, *alert.agents)
        )

    return hub.alerts.subscribe(cursor or query.after, wanted)


@routes.add("WS", "/ws/alerts", "read")
async def alert_socket(hub: Hub, websocket: WebSocket, query: Subscription) -> None:
    frames = _frames(hub, query, websocket.headers.get("last-event-id"))

    async def send() -> None:
        async with contextlib.aclosing(frames):
            with contextlib.suppress(*GONE):
                async for frame in frames:
                    await websocket.send_text(encode(frame).decode())
                await websocket.close(_RESTARTING, "the hub is stopping")

    await websocket.accept()
    await push(websocket, send())


@routes.add("GET", "/api/alerts/stream", "read", media="text/event-stream")
async def alert_stream(hub: Hub, request: Request, query: Subscription) -> Response:
    """Alert changes as server-sent events."""
    # The header wins: a browser reconnects to the same address, with a newer cursor there.
    frames = _frames(hub, query, request.headers.get("last-event-id"))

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
async def list_alerts(hub: Hub, wanted: alerts.StoredAlertFilter, page: Page) -> AlertList:
    """Alerts, newest first."""
    return await hub.read(alerts.list_alerts, wanted, page)


@routes.add("POST", "/api/alerts/{id}/acknowledge", "admin")
async def acknowledge(hub: Hub, id: str) -> Alert:
    """Mark a firing alert as seen. It goes on firing until it ends."""
    if id in hub.engine.state.firing:
        await hub.commit(Acknowledge(id))
    return found(await hub.read(alerts.find_alert, id), "alert", id)


@routes.add("GET", "/api/silences", "read")
async def list_silences(hub: Hub) -> SilenceList:
    """The silences in force, newest first."""
    return SilenceList(list(reversed(hub.engine.state.silences.values())))


@routes.add("POST", "/api/silences", "admin", status=201)
async def add_silence(hub: Hub, body: NewSilence) -> Silence:
    """Hold back the alerts that match, for a time."""
    _check_matchers(body.matchers, hub.settings.max_id)
    if len(hub.engine.state.silences) >= MOST_SILENCES:
        raise HTTPException(409, f"there are already {MOST_SILENCES} silences; end some first")
    body.comment = hub.cleaner.text(body.comment[:1000])
    id, now = secrets.token_hex(6), hub.clock()
    await hub.commit(AddSilence(id, body))
    over_already = Silence(id, body.matchers, body.comment, now, now + body.duration_ms)
    return hub.engine.state.silences.get(id, over_already)


def _check_matchers(matchers: Matchers, longest: int) -> None:
    patterns = [getattr(matchers, name) for name in Matchers.__struct_fields__]
    if all(pattern is None for pattern in patterns):
        raise InvalidInputError('matchers is empty; to silence everything, use {"kind": "*"}')
    if any(len(pattern or "") > longest for pattern in patterns):
        raise InvalidInputError(f"a matcher is over the limit of {longest} characters")
    for name, words in (("kind", DEFAULTS), ("severity", SEVERITIES)):
        pattern = getattr(matchers, name)
        if pattern is not None and not any(matches(pattern, word) for word in words):
            raise InvalidInputError(f"matchers.{name} matches none of {', '.join(words)}")


@routes.add("DELETE", "/api/silences/{id}", "admin")
async def end_silence(hub: Hub, id: str) -> None:
    """End a silence. What it held back and is still firing is then delivered."""
    found(hub.engine.state.silences.get(id), "silence", id)
    await hub.commit(EndSilence(id))
