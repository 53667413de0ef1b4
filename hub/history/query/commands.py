"""Queries for commands."""

import sqlite3

import msgspec

from hub.history.keys import number_in
from hub.wire.commands import Command


def find_command(db: sqlite3.Connection, id: str) -> Command | None:
    row = db.execute("SELECT body FROM commands WHERE n = ?", (number_in(id),)).fetchone()
    command = None if row is None else msgspec.json.decode(row[0], type=Command)
    return command if command is not None and command.id == id else None


def commands_of(db: sqlite3.Connection, run: str) -> list[Command]:
    rows = db.execute("SELECT body FROM commands WHERE run = ?", (number_in(run),))
    found = (msgspec.json.decode(body, type=Command) for (body,) in rows)
    return [command for command in found if command.run == run]
