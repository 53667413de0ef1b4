"""Incidents: the alerts that share a cause."""

from starlette.requests import Request

from hub.history.lanes import report
from hub.history.query.alerts import incidents
from hub.history.query.paging import Page
from hub.node.access.checks import caller_of
from hub.node.http.routing import Routes, found
from hub.project import Project
from hub.wire.alerts import Incident, IncidentList

routes = Routes()


@routes.add("GET", "/api/incidents", "read")
async def list_incidents(
    project: Project, wanted: incidents.IncidentSearch, page: Page
) -> IncidentList:
    """Incidents, newest first. Filters other than `state` keep those with an alert that matches."""
    query = report(incidents.list_incidents) if wanted.q else incidents.list_incidents
    return await project.queries.history(query, wanted, page)


@routes.add("GET", "/api/incidents/{id}", "read")
async def get_incident(project: Project, id: str) -> Incident:
    """One incident. `/api/alerts?incidentId=` lists its alerts."""
    return found(await project.queries.history(incidents.find_incident, id), "incident", id)


@routes.add("POST", "/api/incidents/{id}/acknowledge", "operator")
async def acknowledge_incident(project: Project, request: Request, id: str) -> Incident:
    """Mark a firing incident as seen, with its alerts so far and its later ones."""
    await project.commands.acknowledge_incident(id, by=caller_of(request).name)
    return await get_incident(project, id)
