"""What the hub answers while a full disk keeps it from opening its data folder."""

import shutil
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from hub import __version__
from hub.node.http.routing import json_response
from hub.wire.status import Health

# SQLite needs about this much for its journals before it can even read.
_NEEDED_BYTES = 1024 * 1024


def is_full(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free < _NEEDED_BYTES


def app() -> ASGIApp:
    """It checks no token, so it says nothing but this."""
    problem = "the disk of the data folder is full; the hub will start when it has room"

    async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
        response = json_response(Health("unavailable", __version__, problem), 503)
        response.headers["retry-after"] = "1"
        await response(scope, receive, send)

    return refuse
