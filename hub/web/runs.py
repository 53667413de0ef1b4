"""Stored runs and tool timing."""

import msgspec
from starlette.exceptions import HTTPException

from hub.engine import streaming, timing, views
from hub.engine.records import Forget, ImportTiming
from hub.engine.state import Run
from hub.history import runs
from hub.history.paging import Page
from hub.history.schema import number_in
from hub.service import Hub
from hub.web.routing import Routes, found
from hub.wire.base import Count, InvalidInputError, Name, Wire
from hub.wire.decisions import ThresholdList, Timing
from hub.wire.history import AgentList, EventList, RunDetail, RunHistogram, RunList
from hub.wire.live import LIVE_STATUSES

routes = Routes()
_MOST_THRESHOLDS = 1000


class DetailQuery(Wire):
    after: Count = 0


class AgentQuery(Wire):
    agent: Name


class ThresholdQuery(Wire):
    agent: str | None = None
    tool_name: str | None = None


@routes.add("GET", "/api/runs", "read")
async def list_runs(hub: Hub, wanted: runs.RunFilter, page: Page) -> RunList:
    """Runs, newest first."""
    return await hub.read(runs.list_runs, wanted, page)


@routes.add("GET", "/api/runs/histogram", "read")
async def run_histogram(hub: Hub, wanted: runs.HistogramQuery) -> RunHistogram:
    """How many runs started in each step of time."""
    return await hub.read(runs.histogram, wanted, hub.clock())


@routes.add("GET", "/api/agents", "read")
async def list_agents(hub: Hub) -> AgentList:
    """The names of the agents that have a stored run: the first 1,000, sorted."""
    return await hub.read(runs.list_agents)


def _unended(hub: Hub, id: str) -> Run | None:
    run = hub.engine.state.runs.get(number_in(id))
    return run if run is not None and run.id == id else None


@routes.add("GET", "/api/runs/{id}", "read")
async def run_detail(hub: Hub, id: str, query: DetailQuery) -> RunDetail:
    """A run with its calls, turns, waits, decisions, alerts and children."""
    run = _unended(hub, id)
    open_calls = {call.n: views.span(call) for call in run.llm.values()} if run else {}
    return found(await hub.read(runs.run_detail, id, query.after, open_calls), "run", id)


@routes.add("GET", "/api/runs/{id}/events", "read")
async def run_events(hub: Hub, id: str, page: Page) -> EventList:
    """A run's events, oldest first."""
    listed = found(await hub.read(runs.list_events, id, page), "run", id)
    run = _unended(hub, id)
    last = listed.events[-1].n if listed.events else int(page.cursor or 0)
    if run is not None and listed.next is None and last == run.events:
        # The latest tokens are still being merged, and have no row yet.
        calls = [run.llm[key] for key in run.streaming if key in run.llm and run.llm[key].chunk]
        for n, call in enumerate(calls, last + 1):
            event = msgspec.to_builtins(streaming.chunk_event(run, call))
            listed.events.append(runs.stored_event(n, call.chunk_at, event))
    return listed


@routes.add("DELETE", "/api/runs/{id}", "admin")
async def delete_run(hub: Hub, id: str) -> None:
    """Delete a run that is no longer live."""
    run = found(await hub.read(runs.find_run, id), "run", id)
    if run.status in LIVE_STATUSES:
        raise HTTPException(409, f"the run is {run.status}; end it before you delete it")
    await hub.commit(Forget(id, run.source, run.run_id))


@routes.add("GET", "/api/timing", "read")
async def get_timing(hub: Hub, query: AgentQuery) -> dict[str, Timing]:
    """How long an agent's tools have taken, in milliseconds."""
    return timing.export_timing(hub.engine.state, query.agent)


@routes.add("PUT", "/api/timing", "admin")
async def put_timing(hub: Hub, query: AgentQuery, body: dict[str, Timing]) -> dict[str, Timing]:
    """Import timing for some of an agent's tools, in place of any imported before."""
    if len(body) > timing.MOST_TOOLS // 2:
        raise InvalidInputError(f"at most {timing.MOST_TOOLS // 2} tools can be imported at once")
    if max(map(len, (query.agent, *body))) > hub.settings.max_id:
        raise InvalidInputError(f"a name is over the limit of {hub.settings.max_id} characters")
    await hub.commit(ImportTiming(query.agent, body))
    return timing.export_timing(hub.engine.state, query.agent)


@routes.add("GET", "/api/thresholds", "read")
async def thresholds(hub: Hub, query: ThresholdQuery) -> ThresholdList:
    """The present slow thresholds, for the tools that were used most recently."""
    wanted = [
        samples
        for samples in reversed(hub.engine.state.samples.values())
        if query.agent in (None, samples.agent) and query.tool_name in (None, samples.tool)
    ]
    world = hub.engine.world
    return ThresholdList([timing.describe_threshold(world, s) for s in wanted[:_MOST_THRESHOLDS]])
