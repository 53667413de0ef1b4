"""The decision log, tool executions and statistics."""

import secrets

from hub.engine.records import LogDecision, LogExecution, LogOutcome
from hub.history import decisions
from hub.history.decisions import DecisionFilter, ExecutionFilter, SessionFilter
from hub.history.paging import Page
from hub.service import Hub
from hub.web.routing import Routes, found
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
async def log_decision(hub: Hub, body: NewDecision) -> Created:
    """Log a decision."""
    hub.cleaner.fields(body)
    record = LogDecision(secrets.token_hex(10), body)
    await hub.commit(record)
    return Created(record.id)


# `:path`, because a producer's own id for a decision may hold a slash.
@routes.add("POST", "/api/decisions/{id:path}/outcome", "ingest")
async def log_outcome(hub: Hub, id: str, body: OutcomeFields) -> Created:
    """Record how a decision turned out. A later outcome replaces it."""
    found(await hub.read(decisions.find_decision, id), "decision", id)
    hub.cleaner.fields(body)
    await hub.commit(LogOutcome(id, body))
    return Created(id)


@routes.add("GET", "/api/decisions", "read")
async def list_decisions(hub: Hub, wanted: DecisionFilter, page: Page) -> DecisionList:
    """Decisions, newest first."""
    return await hub.read(decisions.list_decisions, wanted, page)


@routes.add("GET", "/api/decisions/{id:path}", "read")
async def get_decision(hub: Hub, id: str) -> LoggedDecision:
    """One decision."""
    return found(await hub.read(decisions.find_decision, id), "decision", id)


@routes.add("POST", "/api/tool-executions", "ingest", status=201)
async def log_execution(hub: Hub, body: NewExecution) -> Created:
    """Log a finished tool call that belongs to no run."""
    hub.cleaner.fields(body)
    record = LogExecution(secrets.token_hex(10), body)
    await hub.commit(record)
    return Created(record.id)


@routes.add("GET", "/api/tool-executions", "read")
async def list_executions(hub: Hub, wanted: ExecutionFilter, page: Page) -> ExecutionList:
    """Finished tool calls, streamed or posted, newest first."""
    return await hub.read(decisions.list_executions, wanted, page)


@routes.add("GET", "/api/stats/decisions", "read")
async def decision_stats(hub: Hub, wanted: SessionFilter) -> DecisionStats:
    """Decisions by type and by outcome."""
    return await hub.read(decisions.decision_stats, wanted)


@routes.add("GET", "/api/stats/tools", "read")
async def tool_stats(hub: Hub, wanted: SessionFilter) -> ToolStats:
    """Counts, success rates and durations of tools, most used first."""
    return await hub.read(decisions.tool_stats, wanted)
