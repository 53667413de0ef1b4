"""Queries for alerts, their changes and their deliveries."""

import sqlite3
from typing import Annotated, Literal

import msgspec

from hub.engine.alerts.rules import KINDS
from hub.engine.changes import AlertChange
from hub.history.keys import number_in
from hub.history.query.alerts.alert_text import PROMPT, SEARCHED, field
from hub.history.query.paging import Page, Where, read_words, split_page
from hub.history.sql import bodies
from hub.wire.alerts import SEVERITIES, Alert, AlertList, Delivery
from hub.wire.base import Count, Wire

_CHANGES_A_READ = 500
_OF_AGENT = """(agent = ? OR kind IN ('source_lost', 'error_rate')
    AND ? IN (SELECT value FROM json_each(CAST(body AS TEXT), '$.evidence.agents')))"""
_RESOLVED_BEFORE = "(resolved_at, n) < (SELECT resolved_at, n FROM alerts WHERE n = ?)"
_alert = msgspec.json.Decoder(Alert).decode


class AlertFilter(Wire, kw_only=True):
    kind: str | None = None
    agent: str | None = None
    severity: str | None = None

    @property
    def kinds(self) -> list[str] | None:
        return read_words("kind", self.kind, list(KINDS))

    @property
    def severities(self) -> list[str] | None:
        return read_words("severity", self.severity, SEVERITIES)


class AlertSearch(AlertFilter, kw_only=True):
    state: Literal["firing", "resolved"] | None = None
    # These keep the alerts that were firing at some moment between them.
    since: Count | None = None
    until: Count | None = None
    q: Annotated[str, msgspec.Meta(max_length=200)] = ""


class StoredAlertFilter(AlertSearch, kw_only=True):
    incident_id: str | None = None
    # "resolved" keeps only resolved alerts, and puts the last to resolve first.
    sort: Literal["fired", "resolved"] = "fired"


def matching(wanted: AlertSearch) -> Where:
    """All conditions but `state`."""
    where = Where().among("kind", wanted.kinds).among("severity", wanted.severities)
    where.add(_OF_AGENT, wanted.agent, wanted.agent)
    where.add("(resolved_at IS NULL OR +resolved_at >= ?)", wanted.since)
    where.add(f"{field('firedAtMs')} <= ?", wanted.until)
    for word in wanted.q.split():
        # SQLite folds the case of ASCII letters alone, so the usual spellings are each tried.
        spellings = {word, word.lower(), word.upper(), word.capitalize()}
        tests = " OR ".join([f"instr(lower({SEARCHED}), lower(?))"] * len(spellings))
        where.add(f"({tests})", *spellings)
    return where


def list_alerts(db: sqlite3.Connection, wanted: StoredAlertFilter, page: Page) -> AlertList:
    size, where = page.size(100), matching(wanted)
    if wanted.incident_id is not None:
        is_member = f"incident = ? AND {field('incidentId')} = ?"
        where.add(is_member, number_in(wanted.incident_id), wanted.incident_id)
    if wanted.state is not None:
        where.add("resolved_at IS NULL" if wanted.state == "firing" else "+resolved_at IS NOT NULL")
    if wanted.sort == "resolved":
        order = "resolved_at DESC, n DESC"
        where.add("resolved_at IS NOT NULL").add(_RESOLVED_BEFORE, page.cursor)
    else:
        order = "n DESC"
        where.before("n", page)
    query = f"SELECT n, body, {PROMPT} FROM alerts WHERE {where} ORDER BY {order} LIMIT {size + 1}"
    rows, cursor = split_page(db.execute(query, where.values).fetchall(), size)
    listed = [(_alert(body), prompt) for _, body, prompt in rows]
    prompts = {alert.id: prompt for alert, prompt in listed if prompt}
    return AlertList([alert for alert, _ in listed], cursor, prompts)


def find_alert(db: sqlite3.Connection, id: str) -> Alert | None:
    found = bodies(db, Alert, "alerts WHERE n = ?", number_in(id))
    return next((alert for alert in found if alert.id == id), None)


def changes_after(db: sqlite3.Connection, n: int) -> list[AlertChange]:
    query = f"SELECT n, body FROM alert_changes WHERE n > ? ORDER BY n LIMIT {_CHANGES_A_READ}"
    return [AlertChange(n, _alert(body)) for n, body in db.execute(query, (n,))]


def firing_at(db: sqlite3.Connection, after: int, head: int) -> list[AlertChange]:
    """The alerts announced after one change that were still firing at another."""
    rows = db.execute(
        """SELECT n, body FROM alert_changes AS fired WHERE n > ?1 AND n <= ?2 AND firing
        AND NOT EXISTS (SELECT 1 FROM alert_changes
            WHERE alert = fired.alert AND n <= ?2 AND NOT firing) ORDER BY n""",
        (after, head),
    )
    return [AlertChange(n, _alert(body)) for n, body in rows]


def list_deliveries(
    db: sqlite3.Connection, alert_id: str | None, also: list[tuple[str, int]]
) -> tuple[list[Delivery], list[Alert]]:
    """The latest deliveries, those of the targets and changes in `also`, and their alerts."""
    where = Where().add(
        "change IN (SELECT n FROM alert_changes WHERE alert = ?)",
        None if alert_id is None else number_in(alert_id),
    )
    query = f"SELECT body FROM deliveries WHERE {where} ORDER BY change DESC LIMIT 200"
    rows = db.execute(query, where.values).fetchall()
    for key in also:
        rows += db.execute("SELECT body FROM deliveries WHERE target = ? AND change = ?", key)
    each = (msgspec.json.decode(body, type=Delivery) for (body,) in dict.fromkeys(rows))
    deliveries = [one for one in each if alert_id in (None, one.alert_id)]
    deliveries.sort(key=lambda one: -one.change)
    carried = (find_alert(db, id) for id in dict.fromkeys(one.alert_id for one in deliveries))
    return deliveries, [alert for alert in carried if alert]
