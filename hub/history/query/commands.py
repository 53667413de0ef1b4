"""Queries for commands."""

import sqlite3

from hub.history.keys import number_in
from hub.history.sql import bodies
from hub.wire.commands import Command


def find_command(db: sqlite3.Connection, id: str) -> Command | None:
    found = bodies(db, Command, "commands WHERE n = ?", number_in(id))
    return next((command for command in found if command.id == id), None)


def commands_of(db: sqlite3.Connection, run: str) -> list[Command]:
    found = bodies(db, Command, "commands WHERE run = ?", number_in(run))
    return [command for command in found if command.run == run]
