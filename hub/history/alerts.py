"""Queries for alerts, their changes and their deliveries."""

import sqlite3
from typing import Literal

import msgspec

from hub.engine.changes import AlertChange
from hub.engine.rules import KINDS
from hub.history.keys import number_in
from hub.history.paging import Page, Where, read_words, split_page
from hub.wire.alerts import SEVERITIES, Alert, AlertList, Delivery
from hub.wire.base import Wire

_CHANGES_A_READ = 500
_OF_AGENT = """(agent = ? OR kind = 'source_lost'
    AND ? IN (SELECT value FROM json_each(CAST(body AS TEXT), '$.evidence.agents')))"""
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


class StoredAlertFilter(AlertFilter, kw_only=True):
    state: Literal["firing", "resolved"] | None = None


def list_alerts(db: sqlite3.Connection, wanted: StoredAlertFilter, page: Page) -> AlertList:
    size = page.size(100)
    where = Where().among("kind", wanted.kinds).among("severity", wanted.severities)
    where.add(_OF_AGENT, wanted.agent, wanted.agent).before("n", page)
    if wanted.state is not None:
        where.add("resolved_at IS NULL" if wanted.state == "firing" else "+resolved_at IS NOT NULL")
    query = f"SELECT n, body FROM alerts WHERE {where} ORDER BY n DESC LIMIT {size + 1}"
    rows, cursor = split_page(db.execute(query, where.values).fetchall(), size)
    return AlertList([_alert(body) for _, body in rows], cursor)


def find_alert(db: sqlite3.Connection, id: str) -> Alert | None:
    row = db.execute("SELECT body FROM alerts WHERE n = ?", (number_in(id),)).fetchone()
    return alert if row is not None and (alert := _alert(row[0])).id == id else None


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


def list_deliveries(db: sqlite3.Connection, alert_id: str | None) -> list[Delivery]:
    where = Where().add(
        "change IN (SELECT n FROM alert_changes WHERE alert = ?)",
        None if alert_id is None else number_in(alert_id),
    )
    query = f"SELECT body FROM deliveries WHERE {where} ORDER BY change DESC LIMIT 200"
    return [msgspec.json.decode(body, type=Delivery) for (body,) in db.execute(query, where.values)]
