"""Queries for the audit log."""

import sqlite3

from hub.history.query.paging import Page, Where, split_page
from hub.wire.audit import AuditEntry, AuditList
from hub.wire.base import Wire


class AuditFilter(Wire):
    by: str | None = None
    # `command` also chooses `command.approve` and the like.
    action: str | None = None
    target: str | None = None


def list_entries(db: sqlite3.Connection, wanted: AuditFilter, page: Page) -> AuditList:
    where = Where().before("n", page).add("actor = ?", wanted.by).add("target = ?", wanted.target)
    where.add("instr(action || '.', ? || '.') = 1", wanted.action)
    size = page.size(100)
    query = f"SELECT n, at, actor, action, target FROM audit WHERE {where} ORDER BY n DESC LIMIT ?"
    rows, cursor = split_page(db.execute(query, (*where.values, size + 1)).fetchall(), size)
    return AuditList([AuditEntry(*row[1:]) for row in rows], cursor)
