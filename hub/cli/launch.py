"""Runs a hub in this process, for `serve` and `demo`."""

from collections.abc import Callable, Coroutine
from typing import Any

from hub import versions
from hub.settings import Settings


def run_hub(
    settings: Settings,
    *,
    alongside: Callable[[str], Coroutine[Any, Any, None]] | None = None,
    demo: bool = False,
) -> None:
    """Serve until a signal comes. `alongside` runs meanwhile, with the hub's address."""
    versions.check_sqlite()
    versions.check_library("uvicorn")
    from hub.node.server import run

    run(settings, alongside, demo=demo)
