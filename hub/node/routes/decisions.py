"""The decision log, tool executions and statistics."""

from starlette.requests import Request

from hub.history.lanes import report
from hub.history.query import decisions
from hub.history.query.decisions import (
    DecisionFilter,
    DecisionScope,
    ExecutionFilter,
    SessionFilter,
)
from hub.history.query.paging import Page
from hub.history.query.runs import runs
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, found
from hub.project import Project
from hub.wire.decisions import (
    Created,
    DecisionList,
    DecisionStats,
    ExecutionList,
    LoggedDecision,
    NewDecision,
    NewExecution,
    ToolStats,
)
from hub.wire.events import OutcomeFields

routes = Routes()


@routes.add("POST", "/api/decisions", "ingest", status=201)
async def log_decision(project: Project, body: NewDecision) -> Created:
    """Log a decision."""
    return Created(await project.commands.log_decision(body))


# `:path`, because a producer's own id for a decision may hold a slash.
@routes.add("POST", "/api/decisions/{id:path}/outcome", "ingest")
async def log_outcome(project: Project, request: Request, id: str, body: OutcomeFields) -> Created:
    """Record how a decision turned out. A later outcome replaces it."""
    decision = found(await project.queries.history(decisions.find_decision, id), "decision", id)
    if decision.run and (sources := caller_of(request).sources):
        run = found(await project.queries.history(runs.find_run, decision.run), "decision", id)
        project.ingest.limited_to(sources).check_source(run.source)
    await project.commands.log_outcome(id, body)
    return Created(id)


@routes.add("GET", "/api/decisions", "read")
async def list_decisions(project: Project, wanted: DecisionFilter, page: Page) -> DecisionList:
    """Decisions, newest first."""
    return await project.queries.history(report(decisions.list_decisions), wanted, page)


@routes.add("GET", "/api/decisions/{id:path}", "read")
async def get_decision(project: Project, id: str) -> LoggedDecision:
    """One decision."""
    return found(await project.queries.history(decisions.find_decision, id), "decision", id)


@routes.add("POST", "/api/tool-executions", "ingest", status=201)
async def log_execution(project: Project, body: NewExecution) -> Created:
    """Log a finished tool call that belongs to no run."""
    return Created(await project.commands.log_execution(body))


@routes.add("GET", "/api/tool-executions", "read")
async def list_executions(project: Project, wanted: ExecutionFilter, page: Page) -> ExecutionList:
    """Finished tool calls, streamed or posted, newest first."""
    return await project.queries.history(report(decisions.list_executions), wanted, page)


@routes.add("GET", "/api/stats/decisions", "read")
async def decision_stats(project: Project, wanted: DecisionScope) -> DecisionStats:
    """Decisions by type and by outcome."""
    return await project.queries.history(report(decisions.decision_stats), wanted)


@routes.add("GET", "/api/stats/tools", "read")
async def tool_stats(project: Project, wanted: SessionFilter) -> ToolStats:
    """Counts, success rates and durations of tools, most used first."""
    return await project.queries.history(report(decisions.tool_stats), wanted)
