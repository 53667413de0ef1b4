"""The audit log."""

from hub.history.lanes import report
from hub.history.query import audit
from hub.history.query.paging import Page
from hub.node.http.routing import Routes
from hub.project import Project
from hub.wire.audit import AuditList

routes = Routes()


@routes.add("GET", "/api/audit", "admin")
async def list_audit(project: Project, wanted: audit.AuditFilter, page: Page) -> AuditList:
    """Who did what in this project, newest first."""
    return await project.queries.history(report(audit.list_entries), wanted, page)
