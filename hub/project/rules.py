"""Lists, adds, changes and removes alert rules, and tries one on history."""

import asyncio
import contextlib
import logging
import secrets
import subprocess
import sys
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

import hub
from hub.engine import records
from hub.engine.alerts.rules import KINDS
from hub.engine.policy import RuleTable
from hub.engine.replay import Setup
from hub.history.schema import FILE
from hub.project.pipeline.pipeline import Pipeline
from hub.settings.tables import named, read_rule
from hub.wire.base import ConflictError, InvalidInputError, UnavailableError
from hub.wire.rules import ListedRule, ReplayProgress, ReplayResult, RuleToTry

logger = logging.getLogger(__name__)

ReplayLines = AsyncGenerator[ReplayProgress | ReplayResult, None]

_MAX_RULE_BYTES = 4096
# Each takes a core. More than this wait for their turn.
_MAX_REPLAYS = 2
_WAIT_SECONDS = 0.2


class Rules:
    def __init__(self, pipeline: Pipeline, folder: Path) -> None:
        self._pipeline, self._state = pipeline, pipeline.engine.state
        self._history = (folder / FILE).absolute()
        self._replays = 0

    def list(self) -> list[ListedRule]:
        """In the order that they apply."""
        return [_listed(table) for table in self._state.rule_tables()]

    def find(self, id: str) -> ListedRule | None:
        return next((rule for rule in self.list() if rule.id == id), None)

    async def add(self, written: dict[str, Any], by: str) -> ListedRule:
        table = _read(secrets.token_hex(6), written, by)
        await self._commit(records.SetRule(table, is_new=True))
        return _listed(table)

    async def change(self, id: str, written: dict[str, Any], by: str) -> ListedRule:
        self._refuse_if_in_file(id)
        table = _read(id, written, by)
        await self._commit(records.SetRule(table))
        return _listed(table)

    async def remove(self, id: str, by: str) -> None:
        self._refuse_if_in_file(id)
        await self._commit(records.RemoveRule(id, by))

    def _refuse_if_in_file(self, id: str) -> None:
        if id not in self._state.added_rules:
            raise ConflictError(
                "this rule is in the settings file; change it there, or add one that overrides it"
            )

    async def _commit(self, record: records.Record) -> None:
        receipt = await self._pipeline.apply(record)
        if receipt.refusals:
            raise ConflictError(receipt.refusals[0][1])

    def replay(self, wanted: RuleToTry) -> ReplayLines:
        """Progress several times a second, and then the result. Closing it stops the work."""
        tried = _read(wanted.replaces or "tried", wanted.rule, None)
        kind = tried.values["kind"]
        if not KINDS[kind].replayable:
            raise InvalidInputError(
                f"{kind} cannot be tried, since history does not hold all that it depends on"
            )
        tables = {table.id: table for table in self._state.rule_tables()} | {tried.id: tried}
        now = self._pipeline.clock()
        since = now - wanted.last_ms
        return self._in_turn(Setup.of(self._state, kind, list(tables.values()), since, now))

    async def _in_turn(self, setup: Setup) -> ReplayLines:
        yield ReplayProgress(0)
        while self._replays >= _MAX_REPLAYS:
            await asyncio.sleep(_WAIT_SECONDS)
            yield ReplayProgress(0)
        self._replays += 1
        try:
            await self._pipeline.recorder.catch_up()
            async with contextlib.aclosing(_replay_in_process(self._history, setup)) as lines:
                async for line in lines:
                    yield line
        finally:
            self._replays -= 1


async def _replay_in_process(history: Path, setup: Setup) -> ReplayLines:
    # Not asyncio's subprocess: uvloop forks, which holds up the loop of a large hub.
    process = subprocess.Popen(  # noqa: ASYNC220
        [sys.executable, "-m", "hub.history.replay", history],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # So that it imports this very package, and nothing from the hub's working folder.
        cwd=Path(hub.__file__).parents[1],
    )
    assert process.stdout is not None
    # Its own thread, since the loop's shared ones are few, and this one waits for long.
    thread = ThreadPoolExecutor(1, "replay")
    try:
        await asyncio.wrap_future(thread.submit(_send, process, msgspec.json.encode(setup)))
        complaints = []
        while True:
            line = await asyncio.wrap_future(thread.submit(process.stdout.readline))
            if not line:
                break
            if line.startswith(b'{"progress"'):
                yield msgspec.json.decode(line, type=ReplayProgress)
            elif line.startswith(b'{"fired"'):
                yield msgspec.json.decode(line, type=ReplayResult)
                return
            else:
                complaints.append(line.decode(errors="replace"))
        logger.error("Trying a rule failed.\n%s", "".join(complaints))
        raise UnavailableError("history could not be replayed; the hub's log says why")
    finally:
        process.kill()
        thread.submit(_clean_up, process)
        thread.shutdown(wait=False)


def _send(process: subprocess.Popen[bytes], data: bytes) -> None:
    assert process.stdin is not None
    # If it has ended already, its output says why.
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(data)


def _clean_up(process: subprocess.Popen[bytes]) -> None:
    """Close its pipes, and wait for it."""
    with contextlib.suppress(BrokenPipeError), process:
        pass


def _read(id: str, written: dict[str, Any], by: str | None) -> RuleTable:
    if len(msgspec.json.encode(written)) > _MAX_RULE_BYTES:
        raise InvalidInputError(f"the rule is over the limit of {_MAX_RULE_BYTES} bytes")
    values = named("rule", read_rule, written)
    return RuleTable(id, values, values.pop("written"), by)


def _listed(table: RuleTable) -> ListedRule:
    return ListedRule(table.id, "file" if table.by is None else "api", table.written, table.by)
