"""What agents wrote and were sent, in forms that a page can show safely."""

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from hub.history import media
from hub.node.http.routing import Routes, found
from hub.outputs import markdown
from hub.parsing.media import RASTER_TYPES, UNKNOWN_TYPE, sniff
from hub.project import Project
from hub.wire.markdown import MarkdownTexts, MarkdownTrees

routes = Routes()


@routes.add("GET", "/api/media/{id}", "read", media="*/*")
async def get_media(project: Project, id: str) -> Response:
    """The bytes of a media part, if they were kept."""
    data = found(await project.queries.history(media.read, id), "kept media", id)
    # The bytes decide, and never the sender: SVG or HTML would run as a page of the hub's own.
    media_type = sniff(data) or UNKNOWN_TYPE
    disposition = "inline" if media_type in RASTER_TYPES else "attachment"
    return Response(data, headers={"content-disposition": disposition}, media_type=media_type)


@routes.add("POST", "/api/markdown", "read")
async def parse_markdown(body: MarkdownTexts) -> MarkdownTrees:
    """Markdown as trees of harmless elements, for the page. It changes nothing."""
    # Not in asyncio's few threads, which live state and large frames need.
    return MarkdownTrees(await run_in_threadpool(markdown.trees, body.texts))
