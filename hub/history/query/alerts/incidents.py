"""Queries for incidents. A row holds no text: it is worded from one of the alerts that remain."""

import sqlite3
from collections.abc import Iterable
from typing import Literal

import msgspec

from hub.engine.alerts.summaries import quoting
from hub.history.keys import number_in
from hub.history.query.alerts.alert_text import PROMPT
from hub.history.query.alerts.alerts import AlertSearch, matching
from hub.history.query.paging import Page, Where, split_page
from hub.wire.alerts import Alert, Incident, IncidentList

# An incident whose alerts have all been deleted is left out.
_WITH_AN_ALERT = f"""SELECT incidents.n, incidents.body, alerts.body, {PROMPT}
    FROM incidents CROSS JOIN alerts ON alerts.n = coalesce(
        (SELECT n FROM alerts WHERE n = incidents.alert),
        (SELECT max(n) FROM alerts WHERE incident = incidents.n))"""
_RESOLVED_BEFORE = """(incidents.resolved_at, incidents.n)
    < (SELECT resolved_at, n FROM incidents WHERE n = ?)"""
_incident = msgspec.json.Decoder(Incident).decode
_alert = msgspec.json.Decoder(Alert).decode


class IncidentSearch(AlertSearch, kw_only=True):
    # "resolved" keeps only resolved incidents, and puts the last to resolve first.
    sort: Literal["fired", "resolved"] = "fired"
    # Whether to add the alert that each incident quotes, as `/api/alerts` lists it.
    with_alerts: bool = False


def list_incidents(db: sqlite3.Connection, wanted: IncidentSearch, page: Page) -> IncidentList:
    size = page.size(100)
    if wanted.sort == "resolved":
        order = "incidents.resolved_at DESC, incidents.n DESC"
        where = Where().add("incidents.resolved_at IS NOT NULL").add(_RESOLVED_BEFORE, page.cursor)
    else:
        order, where = "incidents.n DESC", Where().before("incidents.n", page)
    of_alert = matching(wanted)
    has_one = f"EXISTS (SELECT 1 FROM alerts WHERE incident = incidents.n AND {of_alert})"
    where.add(has_one, *of_alert.values)
    if wanted.state == "firing":
        where.add("incidents.resolved_at IS NULL")
    elif wanted.state == "resolved":
        where.add("+incidents.resolved_at IS NOT NULL")
    query = f"{_WITH_AN_ALERT} WHERE {where} ORDER BY {order} LIMIT {size + 1}"
    rows, cursor = split_page(db.execute(query, where.values).fetchall(), size)
    listed = IncidentList([_worded(row) for row in rows], cursor)
    if wanted.with_alerts:
        listed.alerts = [_alert(row[2]) for row in rows]
        prompts = zip(listed.alerts, (row[3] for row in rows), strict=True)
        listed.prompts = {alert.id: prompt for alert, prompt in prompts if prompt}
    return listed


def find_incident(db: sqlite3.Connection, id: str) -> Incident | None:
    row = db.execute(f"{_WITH_AN_ALERT} WHERE incidents.n = ?", (number_in(id),)).fetchone()
    incident = None if row is None else _worded(row)
    return incident if incident is not None and incident.id == id else None


def find_incidents(db: sqlite3.Connection, ids: Iterable[str]) -> list[Incident]:
    return list(filter(None, (find_incident(db, id) for id in ids)))


def _worded(row: tuple[int, bytes, bytes, str | None]) -> Incident:
    return quoting(_incident(row[1]), _alert(row[2]))
