"""`livehub top`: the Live view in a terminal."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from rich.live import Live
from rich.text import Text
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from hub.cli.remote import LOCAL, Remote
from hub.cli.screen import Screen
from hub.cli.terminal import console
from hub.wire.live import LiveState

_FRAME_S = 0.2
# The hub sends a heartbeat every two seconds.
_SILENCE_S = 10
_SCROLL = {"j": 1, "\x1b[B": 1, "k": -1, "\x1b[A": -1, " ": 20, "\x1b[6~": 20, "\x1b[5~": -20}


def top(
    *,
    source: str | None = None,
    agent: str | None = None,
    session: str | None = None,
    remote: Remote = LOCAL,
) -> None:
    """Watch live runs and alerts in the terminal. Into a pipe, it prints them once.

    Parameters
    ----------
    source
        Only runs of this source.
    agent
        Only runs of this agent.
    session
        Only runs with this sessionId.
    """
    query = {"source": source, "agent": agent, "sessionId": session}
    # Over HTTP first, where a refusal comes with its reason.
    with remote.connect() as api:
        live = api.get("/api/live", LiveState, **query)
    screen = Screen(remote.base_url)
    screen.apply({"type": "snapshot", **msgspec.to_builtins(live)})
    if console().is_interactive:
        with suppress(KeyboardInterrupt):
            asyncio.run(_Viewer(screen, live.at_ms).run(remote, query))
    else:
        console().print(*screen.draw(live.at_ms, 160), sep="\n")


class _Viewer:
    def __init__(self, screen: Screen, hub_now_ms: int) -> None:
        self._screen = screen
        self._heard = (hub_now_ms, time.monotonic())
        self._quitting = False

    @property
    def _now_ms(self) -> float:
        """The hub's time. It stands still while the hub is away."""
        at_ms, heard_at = self._heard
        return at_ms + (time.monotonic() - heard_at) * 1000 * self._screen.connected

    async def run(self, remote: Remote, query: dict[str, Any]) -> None:
        out = console()
        with _keys(self._press), Live(console=out, screen=True, auto_refresh=False) as live:
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(self._follow(remote, query))
                while not self._quitting:
                    lines = self._screen.draw(self._now_ms, out.width, out.height)
                    live.update(Text("\n", no_wrap=True).join(lines), refresh=True)
                    await asyncio.sleep(_FRAME_S)
                following.cancel()

    def _press(self, keys: str) -> None:
        self._quitting |= "q" in keys
        self._screen.first_row += sum(rows * keys.count(key) for key, rows in _SCROLL.items())

    async def _follow(self, remote: Remote, query: dict[str, Any]) -> None:
        while True:
            with suppress(OSError, WebSocketException):
                async with connect(
                    remote.socket_url("/ws/live", **query),
                    additional_headers=remote.headers,
                    proxy=None if remote.is_loopback else True,
                    max_size=None,
                    close_timeout=0.2,
                ) as socket:
                    while True:
                        async with asyncio.timeout(_SILENCE_S):
                            frame = msgspec.json.decode(await socket.recv())
                        self._screen.apply(frame)
                        self._heard = (frame.get("atMs", self._now_ms), time.monotonic())
            self._screen.connected = False
            await asyncio.sleep(1)


@contextmanager
def _keys(press: Callable[[str], None]) -> Iterator[None]:
    """Pass on keys as they are pressed. Without a POSIX terminal there is only Ctrl-C."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    import termios
    import tty

    loop, keyboard = asyncio.get_running_loop(), sys.stdin.fileno()
    modes = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    loop.add_reader(keyboard, lambda: press(os.read(keyboard, 256).decode(errors="ignore") or "q"))
    # Leave by the same door when told to stop, so that the terminal is put back.
    loop.add_signal_handler(signal.SIGTERM, press, "q")
    try:
        yield
    finally:
        loop.remove_reader(keyboard)
        termios.tcsetattr(keyboard, termios.TCSAFLUSH, modes)
