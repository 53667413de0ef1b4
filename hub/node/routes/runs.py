"""Stored runs and tool timing."""

from starlette.requests import Request

from hub.history.keys import number_in
from hub.history.lanes import report
from hub.history.query.figures import histogram
from hub.history.query.filters import RunFilter
from hub.history.query.paging import Page
from hub.history.query.runs import recent, runs
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, found
from hub.project import Project
from hub.wire.base import Count, InvalidInputError, Name, Wire
from hub.wire.decisions import ThresholdList, Timing
from hub.wire.history import (
    AgentList,
    Deletion,
    EventList,
    LlmCallDetail,
    MatchList,
    RunDetail,
    RunEnding,
    RunHistogram,
    RunList,
    ToolSpan,
)

routes = Routes()


class DetailQuery(Wire):
    after: Count = 0
    brief: bool = False


class EventQuery(Page, kw_only=True):
    with_input: bool = False


class MatchQuery(Wire):
    q: str = ""


class DeleteQuery(Wire):
    dry_run: bool = False


class AgentQuery(Wire):
    agent: Name


class ThresholdQuery(Wire):
    agent: str | None = None
    tool_name: str | None = None


@routes.add("GET", "/api/runs", "read")
async def list_runs(project: Project, wanted: RunFilter, page: runs.RunPage) -> RunList:
    """Runs, newest first unless `sort` says otherwise."""
    wanted = wanted.at(project.queries.now())
    if wanted.q:
        return await project.queries.search(wanted, page)
    # Commands find their run here, by its id or its agent.
    query = runs.list_runs if page.sort == "newest" else report(runs.list_runs)
    return await project.queries.history(query, wanted, page)


@routes.add("GET", "/api/runs/histogram", "read")
async def run_histogram(project: Project, wanted: histogram.HistogramQuery) -> RunHistogram:
    """How many runs started in each step of time."""
    now = project.queries.now()
    return await project.queries.history(report(histogram.histogram), wanted.at(now), now)


@routes.add("GET", "/api/agents", "read")
async def list_agents(project: Project) -> AgentList:
    """The names of the agents that have a stored run: the first 1,000, sorted."""
    return await project.queries.history(runs.list_agents)


@routes.add("GET", "/api/runs/{id}", "read")
async def run_detail(project: Project, id: str, query: DetailQuery) -> RunDetail:
    """A run with its calls, turns, waits, decisions, alerts and children."""
    values: runs.Values = "brief" if query.brief else "bounded"
    return found(await project.queries.run_detail(id, query.after, values), "run", id)


@routes.add("GET", "/api/runs/{id}/calls/{n}", "read")
async def call_detail(project: Project, id: str, n: str) -> LlmCallDetail | ToolSpan:
    """One call whole, with what a model call was sent."""
    found(await project.queries.history(runs.find_run, id), "run", id)
    return found(await project.queries.call_detail(id, number_in(n)), "call of this run", n)


@routes.add("GET", "/api/runs/{id}/events", "read")
async def run_events(project: Project, id: str, page: EventQuery) -> EventList:
    """A run's events, oldest first."""
    return found(await project.queries.run_events(id, page, page.with_input), "run", id)


@routes.add("GET", "/api/runs/{id}/matches", "read")
async def run_matches(project: Project, id: str, query: MatchQuery) -> MatchList:
    """Each place in a run that has any of a search's words, in order."""
    return found(await project.queries.matches(id, query.q), "run", id)


@routes.add("GET", "/api/runs/{id}/ending", "read")
async def run_ending(project: Project, id: str) -> RunEnding:
    """A run's error and outcome, whole."""
    return found(await project.queries.history(recent.run_ending, id), "run", id)


@routes.add("DELETE", "/api/runs/{id}", "admin")
async def delete_run(project: Project, request: Request, id: str) -> None:
    """Erase a run and its descendants, if none of them is live."""
    run = found(await project.queries.history(runs.find_run, id), "run", id)
    await project.deletions.delete_one(run.id, by=caller_of(request).name)


@routes.add("DELETE", "/api/runs", "admin")
async def delete_runs(
    project: Project, request: Request, wanted: RunFilter, query: DeleteQuery
) -> Deletion:
    """Erase the runs that the filters choose, and their descendants. Live runs are skipped."""
    # A list overlooks each of these mistakes, and shows more runs. Here that would lose them.
    for name, value in request.query_params.multi_items():
        if not value.strip():
            raise InvalidInputError(f"{name[:100]} is empty, so nothing was deleted")
    if not wanted.narrows:
        raise InvalidInputError("give a filter that narrows, such as label=userId:u1")
    return await project.deletions.delete_matching(
        wanted.at(project.queries.now()), by=caller_of(request).name, dry_run=query.dry_run
    )


@routes.add("GET", "/api/timing", "read")
async def get_timing(project: Project, query: AgentQuery) -> dict[str, Timing]:
    """How long an agent's tools have taken, in milliseconds."""
    return project.queries.timing(query.agent)


@routes.add("PUT", "/api/timing", "admin")
async def put_timing(
    project: Project, request: Request, query: AgentQuery, body: dict[str, Timing]
) -> dict[str, Timing]:
    """Import timing for some of an agent's tools, in place of any imported before."""
    await project.commands.import_timing(query.agent, body)
    await project.commands.audit(caller_of(request).name, "timing.import", query.agent)
    return project.queries.timing(query.agent)


@routes.add("GET", "/api/thresholds", "read")
async def thresholds(project: Project, query: ThresholdQuery) -> ThresholdList:
    """The present slow thresholds, for the tools that were used most recently."""
    return ThresholdList(project.queries.thresholds(query.agent, query.tool_name))
