"""`livehub top`: the Live view in a terminal."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from rich.live import Live
from rich.text import Text

from hub.cli.display.screen import Screen
from hub.cli.display.terminal import console
from hub.cli.remote import LOCAL, Remote
from hub.client._reading.stream import FrameStream
from hub.wire.live import LiveState

_FRAME_S = 0.2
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
    live = remote.get("/api/live", LiveState, **query)
    screen = Screen(remote.base_url)
    screen.apply({"type": "snapshot", **msgspec.to_builtins(live)})
    if console().is_interactive:
        with suppress(KeyboardInterrupt):
            asyncio.run(_watch(screen, remote, query))
    else:
        console().print(*screen.draw(live.at_ms, 160), sep="\n")


async def _watch(screen: Screen, remote: Remote, query: dict[str, Any]) -> None:
    def show_outage(*_: object) -> None:
        screen.connected = False

    async def follow() -> None:
        stream = FrameStream(remote.failover, "/ws/live", lambda: query, show_outage)
        async for frame in stream.frames_async():
            screen.url = remote.base_url
            screen.apply(frame)

    def press(keys: str) -> None:
        screen.first_row += sum(rows * keys.count(key) for key, rows in _SCROLL.items())
        if "q" in keys:
            following.cancel()

    out, following = console(), asyncio.create_task(follow())
    with _keys(press), Live(console=out, screen=True, auto_refresh=False) as live:
        while not following.done():
            lines = screen.draw(screen.now_ms, out.width, out.height)
            live.update(Text("\n", no_wrap=True).join(lines), refresh=True)
            await asyncio.sleep(_FRAME_S)
    with suppress(asyncio.CancelledError):
        following.result()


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
    # SIGTERM quits as `q` does, so that the terminal's modes are restored.
    loop.add_signal_handler(signal.SIGTERM, press, "q")
    try:
        yield
    finally:
        loop.remove_reader(keyboard)
        termios.tcsetattr(keyboard, termios.TCSAFLUSH, modes)
