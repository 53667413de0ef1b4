"""A run's session as a Hodoscope file."""

from collections.abc import AsyncIterator

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from hub.history.query.runs import runs
from hub.node.http.routing import Routes, found
from hub.outputs.trajectory import TrajectoryWriter, file_names
from hub.project import Project
from hub.wire.base import Wire

routes = Routes()


class TrajectoryQuery(Wire):
    with_content: bool = False


@routes.add("GET", "/api/runs/{id}/trajectory", "read", media="application/json")
async def download_trajectory(project: Project, id: str, query: TrajectoryQuery) -> Response:
    """The run's session as a Hodoscope file."""
    run = found(await project.queries.history(runs.find_run, id), "run", id)
    first_id, *later_ids = await project.queries.history(runs.ids_in_session, run)
    first = found(await project.queries.run_detail(first_id, values="whole"), "run", first_id)
    writer = TrajectoryWriter(with_content=query.with_content)

    # Not in asyncio's few threads, which live state and large frames need.
    async def text() -> AsyncIterator[str]:
        yield await run_in_threadpool(writer.add, first)
        for later_id in later_ids:
            # A run may have expired or been deleted since the session was listed.
            if later := await project.queries.run_detail(later_id, values="whole"):
                yield await run_in_threadpool(writer.add, later)
        yield writer.finish()

    headers = {"content-disposition": f'attachment; filename="{next(file_names(first))}"'}
    return StreamingResponse(text(), headers=headers, media_type="application/json")
