"""A copy of the hub's data, as a download."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes
from hub.project import Project

routes = Routes()
_MEDIA_TYPE = "application/vnd.sqlite3"
_CHUNK_BYTES = 1024 * 1024


@routes.add("GET", "/api/backup", "admin", media=_MEDIA_TYPE)
async def backup(project: Project, request: Request) -> Response:
    """A consistent copy of the hub's data, as one SQLite file."""
    # First, so that no copy can leave without an entry.
    await project.commands.audit(caller_of(request).name, "backup", "history.db")
    return _ScratchDownload(await project.commands.back_up())


class _ScratchDownload(StreamingResponse):
    """Deletes its file however the download ends, even before its first byte."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("rb")
        headers = {
            "content-length": str(path.stat().st_size),
            "content-disposition": 'attachment; filename="history.db"',
        }
        # A slow download must not keep a run in the folder after its deletion. Windows refuses.
        with suppress(PermissionError):
            path.unlink()
        chunks = iter(partial(self._file.read, _CHUNK_BYTES), b"")
        super().__init__(chunks, headers=headers, media_type=_MEDIA_TYPE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._file.close()
            self._path.unlink(missing_ok=True)
