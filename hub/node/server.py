"""The hub as a process: its port, its signals and its event loop."""

import asyncio
import contextlib
import dataclasses
import errno
import gc
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from hub import storage
from hub.node import full_disk
from hub.node.access import peers
from hub.node.access.checks import TOKEN_FILE, is_loopback
from hub.node.app import create_app
from hub.node.http.protocol import HubSocketProtocol
from hub.outputs.journal import log_alerts
from hub.project import open_hub
from hub.settings import Settings
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

Alongside = Callable[[str], Coroutine[Any, Any, None]]
Say = Callable[[str], None]
_print_now: Say = partial(print, flush=True)
_PONG_SECONDS = 20
# For the data folder's files, for deliveries, and for connections on their way to a refusal.
_SPARE_DESCRIPTORS = 128
_RETRY_SECONDS = 1


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """`run` takes the signals: uvicorn would raise them again before the hub had closed."""
        yield


def run(settings: Settings, alongside: Alongside | None = None, *, demo: bool = False) -> None:
    _set_up_process()
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            stop = _stop_on_signals(runner.get_loop())
            runner.run(serve(settings, stop, alongside, demo=demo))
    except* InvalidInputError as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None
    # Python would wait for a chat service that hangs in apprise's thread. Its message is still
    # owed in the log, so it is sent again after the next start.
    exit_anyway = threading.Timer(_RETRY_SECONDS, os._exit, [0])
    exit_anyway.daemon = True
    exit_anyway.start()


async def serve(
    settings: Settings,
    stop: asyncio.Event,
    alongside: Alongside | None = None,
    *,
    demo: bool = False,
    say: Say = _print_now,
) -> None:
    """Serve on the running loop, in any thread, until `stop` is set.

    `alongside` is called with the hub's address once it answers.
    """
    with _listen(settings) as listener:
        await _serve(settings, listener, stop, alongside, demo, say)


def _stop_on_signals(loop: asyncio.AbstractEventLoop) -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


def _set_up_process() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("hub").setLevel(logging.INFO)
    # The threads that write to disk need the GIL briefly but often.
    sys.setswitchinterval(0.0005)
    # A collection stops everything, so the young generations are small and the old one is rare.
    gc.set_threshold(10_000, 3, 500)
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host.strip("[]"), settings.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            message = (
                f"port {port} on {host} is taken; stop what uses it, or pick another with --port"
            )
        else:
            cause = str(getattr(error, "strerror", error)).partition(" (")[0]
            message = f"cannot listen on {host} port {port} ({cause}); check --host and --port"
        raise InvalidInputError(message) from None


def needs_own_token(settings: Settings, listening_on: str) -> bool:
    """A hub that others can reach, or that has lesser tokens only, makes its own."""
    public = settings.public_url and not is_loopback(urlsplit(settings.public_url).hostname)
    exposed = public or not is_loopback(listening_on)
    roles = {token.role for token in settings.all_tokens}
    return "admin" not in roles and bool(exposed or roles)


def _made_token(settings: Settings) -> str:
    path = settings.folder / TOKEN_FILE
    try:
        return storage.kept_secret(path, secrets.token_urlsafe(24))
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"cannot keep a token in {path} ({error}); set --token") from None


def _with_admin_token(settings: Settings, listening_on: str, say: Say) -> Settings:
    if not needs_own_token(settings, listening_on):
        return settings
    token, path = _made_token(settings), settings.folder / TOKEN_FILE
    say(f"No --token is set, so this hub uses the one in {path}: {token}")
    return dataclasses.replace(settings, token=token)


async def _serve(
    settings: Settings,
    listener: socket.socket,
    stop: asyncio.Event,
    alongside: Alongside | None,
    demo: bool,
    say: Say,
) -> None:
    host, port = listener.getsockname()[:2]
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
    announce = partial(say, f"Livehub is at {url}, with its data in {settings.folder}")
    while not stop.is_set():
        try:
            async with open_hub(settings, demo=demo) as hub:
                hub.settings = _with_admin_token(settings, host, say)
                hub.pipeline.driver.listeners.append(log_alerts)
                made_token = None if hub.settings.all_tokens else _made_token(settings)
                gc.freeze()
                async with _serving(create_app(hub, made_token), hub.settings, listener, stop):
                    announce()
                    companion = asyncio.create_task(
                        alongside(url) if alongside else asyncio.sleep(0)
                    )
                    await _first_of(stop, hub.pipeline.needs_reopen)
                    companion.cancel()
                    hub.begin_closing()
        except InvalidInputError as error:
            if not full_disk.is_full(settings.folder):
                raise
            logger.error("The disk is full, so the hub waits for room: %s", error)
            async with _serving(full_disk.app(), settings, listener, stop):
                announce()
                while full_disk.is_full(settings.folder) and not stop.is_set():
                    await _first_of(stop, seconds=_RETRY_SECONDS)
        else:
            gc.unfreeze()
            await _first_of(stop, seconds=_RETRY_SECONDS if hub.pipeline.failed else 0)


@contextlib.asynccontextmanager
async def _serving(
    app: ASGIApp, settings: Settings, listener: socket.socket, stop: asyncio.Event
) -> AsyncIterator[None]:
    server = _Server(_configuration(app, settings, listener))
    logging.getLogger("uvicorn.error").disabled = False
    # The server closes the socket that it is given.
    serving = asyncio.create_task(server.serve([listener.dup()]))
    serving.add_done_callback(lambda _: None if server.should_exit else stop.set())
    try:
        yield
    finally:
        if stop.is_set():
            listener.close()
        server.should_exit = True
        # Cutting off a viewer that has stopped reading is no error worth a traceback.
        logging.getLogger("uvicorn.error").disabled = True
        await serving


async def _first_of(*events: asyncio.Event, seconds: float | None = None) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


def _http_protocol() -> Any:
    try:
        from hub.node.http.http_limits import CappedProtocol
    except ImportError:
        # It is slower than httptools, and has a cap of its own.
        return H11Protocol
    with contextlib.suppress(ImportError):
        import resource

        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if descriptors != resource.RLIM_INFINITY:
            CappedProtocol.max_connections = max(descriptors // 2, descriptors - _SPARE_DESCRIPTORS)
    return CappedProtocol


def _configuration(app: ASGIApp, settings: Settings, listener: socket.socket) -> uvicorn.Config:
    protocol = _http_protocol()
    if not settings.all_tokens:
        protocol = peers.checking_peers(protocol, peers.best_check(listener))
    return uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        http=protocol,
        log_config=None,
        log_level="warning",
        # Query strings hold what people search for.
        access_log=False,
        server_header=False,
        workers=1,
        ws=HubSocketProtocol,
        ws_max_size=settings.max_frame,
        ws_ping_interval=settings.ping_interval / 1000,
        ws_ping_timeout=_PONG_SECONDS,
        # It would compress each frame again for every viewer, on the event loop.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
        timeout_keep_alive=75,
    )
