"""Commands and live reads never queue behind reports."""

import asyncio
import threading

import httpx2
import pytest

from hub.history.query import decisions
from hub.history.query.figures import histogram, usage
from hub.outputs.trajectory import TrajectoryWriter
from hub.settings import Settings
from tests.node.apps import running_app
from tests.support import PATIENCE, event

# Each route, and what in it takes the time.
SLOW = {
    "/api/stats/usage.csv": (usage, "usage_stats"),
    "/api/stats/usage": (usage, "usage_stats"),
    "/api/runs/histogram": (histogram, "histogram"),
    "/api/stats/tools": (decisions, "tool_stats"),
    "/api/runs/{id}/trajectory": (TrajectoryWriter, "add"),
}


@pytest.mark.parametrize("path", SLOW)
async def test_a_run_is_found_and_cancelled_while_reports_take_for_ever(
    path, tmp_path, monkeypatch
):
    started, finish, real = threading.Event(), threading.Event(), getattr(*SLOW[path])

    def held(*args):
        started.set()
        finish.wait(2 * PATIENCE)
        return real(*args)

    monkeypatch.setattr(*SLOW[path], held)
    async with running_app(Settings(data=tmp_path, token="t")) as (app, _):
        options = {"base_url": "http://localhost", "headers": {"Authorization": "Bearer t"}}
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), **options) as web:

            async def get(path):
                return (await web.get(path)).raise_for_status().json()

            await web.post("/api/events", json=event("run_start", controls=["cancel"]))
            id = (await get("/api/runs"))["runs"][0]["id"]
            reports = asyncio.gather(*(web.get(path.format(id=id)) for _ in range(40)))
            try:
                async with asyncio.timeout(PATIENCE):
                    await asyncio.to_thread(started.wait, PATIENCE)
                    for read in ("runs?runId=r1", f"runs/{id}", "live", "live/recent", "alerts"):
                        await get(f"/api/{read}")
                    sent = await web.post(f"/api/runs/{id}/commands", json={"action": "cancel"})
                    assert (await get(f"/api/commands/{sent.json()['id']}"))["state"] == "pending"
                    # Large frames and large live state are worked on in these threads.
                    await asyncio.to_thread(int)
                assert not reports.done()
            finally:
                finish.set()
            assert {report.status_code for report in await reports} == {200}
