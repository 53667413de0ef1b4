"""The hub as a process: its port, its signals and its event loop."""

import asyncio
import contextlib
import errno
import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

import uvicorn

from hub.node.access import peers
from hub.node.access.checks import Access
from hub.node.app import create_app
from hub.node.http.http_limits import CappedProtocol
from hub.node.http.protocol import HubSocketProtocol
from hub.node.node import Node
from hub.node.threads import ProjectFormatter, ThreadsByProject
from hub.settings import Settings
from hub.wire.base import InvalidInputError, UnavailableError

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    import resource

    from uvloop import new_event_loop

Alongside = Callable[[str], Coroutine[Any, Any, None]]
Say = Callable[[str], None]
_print_now: Say = partial(print, flush=True)
_PONG_SECONDS = 20
# For the data folder's files, for deliveries, and for connections on their way to a refusal.
_SPARE_DESCRIPTORS = 128
_DESCRIPTORS_A_PROJECT = 24
_EXIT_SECONDS = 1


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """`run` takes the signals: uvicorn would raise them again before the hub had closed."""
        yield


def run(settings: Settings, alongside: Alongside | None = None, *, demo: bool = False) -> None:
    _set_up_process(len(settings.all_projects))
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            stop = _stop_on_signals(runner.get_loop())
            hang_up = _hang_ups(runner.get_loop(), stop)
            runner.run(serve(settings, stop, alongside, demo=demo, hang_up=hang_up))
    except* InvalidInputError as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None
    # Python would wait for a chat service that hangs in apprise's thread. Its message is still
    # owed in the log, so it is sent again after the next start.
    exit_anyway = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    exit_anyway.daemon = True
    exit_anyway.start()


async def serve(
    settings: Settings,
    stop: asyncio.Event,
    alongside: Alongside | None = None,
    *,
    demo: bool = False,
    say: Say = _print_now,
    hang_up: asyncio.Event | None = None,
) -> None:
    """Serve on the running loop, in any thread, until `stop` is set.

    `alongside` is called with the hub's address once it answers. Setting `hang_up` reloads.
    """
    asyncio.get_running_loop().set_default_executor(ThreadsByProject())
    with _listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        node = Node(settings, Access(settings, host, say), demo=demo)

        async def announce() -> None:
            await node.started.wait()
            url = _address(host, port)
            say(f"Livehub is at {url}, with its data in {settings.folder}")
            if alongside is not None:
                await alongside(url)

        server = _Server(_configuration(node, listener))
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: stop.set())
        announcing = asyncio.create_task(announce())
        reloading = asyncio.create_task(_reload_on(hang_up or asyncio.Event(), node))
        try:
            await node.run(stop)
        finally:
            announcing.cancel()
            reloading.cancel()
            server.should_exit = True
            # Cutting off a viewer that has stopped reading is no error worth a traceback.
            logging.getLogger("uvicorn.error").disabled = True
            await serving
            logging.getLogger("uvicorn.error").disabled = False


async def _reload_on(hang_up: asyncio.Event, node: Node) -> None:
    await node.started.wait()
    while True:
        await hang_up.wait()
        hang_up.clear()
        # The node has logged why.
        with contextlib.suppress(InvalidInputError, UnavailableError):
            await node.reload("SIGHUP")


def _address(host: str, port: int) -> str:
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"


def _stop_on_signals(loop: asyncio.AbstractEventLoop) -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop


def _hang_ups(loop: asyncio.AbstractEventLoop, stop: asyncio.Event) -> asyncio.Event:
    """SIGHUP asks for a reload, unless it means that the hub's terminal has closed."""
    hang_up = asyncio.Event()
    terminals = [descriptor for descriptor in (0, 1, 2) if os.isatty(descriptor)]

    def on_signal(*_: object) -> None:
        has_closed = not all(map(os.isatty, terminals))
        loop.call_soon_threadsafe(stop.set if has_closed else hang_up.set)

    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, on_signal)
    return hang_up


def _set_up_process(projects: int) -> None:
    output = logging.StreamHandler()
    output.setFormatter(ProjectFormatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[output])
    logging.getLogger("hub").setLevel(logging.INFO)
    # The threads that write to disk need the GIL briefly but often.
    sys.setswitchinterval(0.0005)
    # A collection stops everything, so the young generations are small and the old one is rare.
    gc.set_threshold(10_000, 3, 500)
    # Only the code is left out of collections: a project that closes must be freed.
    gc.freeze()
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        spare = _SPARE_DESCRIPTORS + _DESCRIPTORS_A_PROJECT * (projects - 1)
        CappedProtocol.max_connections = max(descriptors // 2, descriptors - spare)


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


def _configuration(node: Node, listener: socket.socket) -> uvicorn.Config:
    settings, protocol = node.settings, CappedProtocol
    if not node.access.secured:
        protocol = peers.checking_peers(protocol, peers.best_check(listener))
    return uvicorn.Config(
        create_app(node),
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
