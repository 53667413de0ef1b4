"""Cost and tokens, failures by cause, comparisons, and the state of the OTLP export."""

import sqlite3

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from hub.history.lanes import download, report
from hub.history.query.figures import comparison, errors, usage
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes
from hub.outputs.usage_csv import usage_csv
from hub.project import Project
from hub.wire.base import MAX_NUMBER
from hub.wire.comparison import Comparison
from hub.wire.errors import ErrorStats
from hub.wire.status import ExportStatus
from hub.wire.usage import Facets, UsageStats

routes = Routes()


@routes.add("GET", "/api/stats/usage", "read")
async def usage_stats(project: Project, wanted: usage.UsageQuery) -> UsageStats:
    """Cost and tokens by agent, model, session, day or label, dearest first."""
    return await project.queries.history(
        report(usage.usage_stats), wanted.at(project.queries.now())
    )


@routes.add("GET", "/api/stats/usage.csv", "read", media="text/csv")
async def download_usage(project: Project, wanted: usage.UsageQuery) -> Response:
    """Every group, for a spreadsheet."""
    content = await project.queries.history(download(_as_csv), wanted.at(project.queries.now()))
    headers = {"content-disposition": 'attachment; filename="usage.csv"'}
    return Response(content, headers=headers, media_type="text/csv")


def _as_csv(db: sqlite3.Connection, wanted: usage.UsageQuery) -> bytes:
    return usage_csv(wanted.by, usage.usage_stats(db, replace(wanted, limit=MAX_NUMBER)).groups)


@routes.add("GET", "/api/stats/errors", "read")
async def error_stats(project: Project, wanted: errors.ErrorQuery) -> ErrorStats:
    """Failed calls and runs by cause, most frequent first."""
    now = project.queries.now()
    return await project.queries.history(report(errors.error_stats), wanted.at(now), now)


@routes.add("GET", "/api/stats/compare", "read")
async def compare(project: Project, wanted: comparison.ComparisonQuery) -> Comparison:
    """Two versions, or two values of any label, side by side for each top-level run."""
    return await project.queries.history(
        report(comparison.compare), wanted.at(project.queries.now())
    )


@routes.add("GET", "/api/facets", "read")
async def facets(project: Project) -> Facets:
    """The models and labels that stored runs have."""
    return await project.queries.history(report(usage.facets))


@routes.add("GET", "/api/otlp-export", "read")
async def export_status(project: Project) -> ExportStatus:
    """How the export of runs to a tracing backend is doing."""
    return await project.export.status()


@routes.add("POST", "/api/otlp-export/resend", "operator", status=202)
async def resend_export(project: Project, request: Request) -> ExportStatus:
    """Send again the runs that the export gave up."""
    await project.export.resend()
    await project.commands.audit(caller_of(request).name, "export.resend", "otlp")
    return await project.export.status()
