"""Connects `--otlp-export` to the hub's history and its log."""

import asyncio
import copy
import importlib
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from hub.engine.records import ResendExport
from hub.engine.state import ExportProgress, State
from hub.history.query.runs import endings
from hub.settings import ProjectSettings
from hub.settings.targets import public_part
from hub.wire.base import ConflictError, InvalidInputError
from hub.wire.status import ExportStatus


def check_export(settings: ProjectSettings) -> None:
    if settings.otlp_export is None:
        return
    try:
        importlib.import_module("opentelemetry.proto.trace.v1.trace_pb2")
    except ImportError:
        raise InvalidInputError(
            "--otlp-export needs opentelemetry-proto; install Livehub's otlp extra"
        ) from None


class OtlpExport:
    def __init__(
        self,
        settings: ProjectSettings,
        state: State,
        clock: Callable[[], int],
        *,
        read: Callable[..., Awaitable[Any]],
        read_written: Callable[..., Awaitable[Any]],
        commit: Callable[..., Awaitable[object]],
    ) -> None:
        """`read`, `read_written` and `commit` are those of the project's pipeline."""
        self._state, self._read, self._commit = state, read, commit
        self._url, self._exporter = settings.otlp_export, None
        if self._url is None:
            return
        from hub.outputs.otlp.exporter import Exporter

        commit = partial(commit, retry_on_outage=True)
        self._exporter = Exporter(settings, state, read_written, commit, clock)

    async def run(self) -> None:
        await (asyncio.Future() if self._exporter is None else self._exporter.run())

    async def status(self) -> ExportStatus:
        """As the log has it, and so the same on every node."""
        if self._url is None:
            return ExportStatus("off")
        # A copy, because the fold goes on while history is read.
        progress = copy.copy(self._state.export)
        behind, given_up = await self._read(_count, progress)
        return ExportStatus(
            state="retrying" if progress.error else "incomplete" if given_up else "ok",
            collector=public_part(self._url),
            error=progress.error,
            behind=behind,
            exported_runs=progress.runs,
            rejected_spans=progress.rejected_spans,
            last_export_at_ms=progress.last_at,
            given_up_runs=given_up,
            given_up_reason=progress.reason if given_up else None,
        )

    async def resend(self) -> None:
        """Queue the runs that were given up."""
        if self._url is None:
            raise ConflictError("the export is off; start the hub with --otlp-export")
        await self._commit(ResendExport())


def _count(db: sqlite3.Connection, progress: ExportProgress) -> tuple[int, int]:
    """The runs that wait, and those given up. One that has been deleted is neither."""
    behind = endings.count_past(db, progress.through) + endings.count_among(db, progress.resend)
    return behind, endings.count_among(db, progress.given_up)
