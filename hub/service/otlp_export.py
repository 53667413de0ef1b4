"""Connects `--otlp-export` to the hub's history and its log."""

import asyncio
import importlib
from functools import partial

from hub.history import endings
from hub.notify.targets import public_part
from hub.service.pipeline import Pipeline
from hub.settings import Settings
from hub.wire.base import InvalidInputError
from hub.wire.status import ExportStatus


class OtlpExport:
    def __init__(self, settings: Settings, pipeline: Pipeline) -> None:
        self._url, self._pipeline, self._exporter = settings.otlp_export, pipeline, None
        if self._url is None:
            return
        try:
            importlib.import_module("opentelemetry.proto.trace.v1.trace_pb2")
        except ImportError:
            raise InvalidInputError(
                "--otlp-export needs opentelemetry-proto; install Livehub's otlp extra"
            ) from None
        from hub.otlp_export.exporter import Exporter

        commit = partial(pipeline.commit, retry_on_outage=True)
        state, read = pipeline.engine.state, pipeline.read_written
        self._exporter = Exporter(settings, state, read, commit, pipeline.clock)

    async def run(self) -> None:
        await (asyncio.Future() if self._exporter is None else self._exporter.run())

    async def status(self) -> ExportStatus:
        """As the log has it, and so the same on every node."""
        if self._url is None:
            return ExportStatus("off")
        progress = self._pipeline.engine.state.export
        return ExportStatus(
            state="retrying" if progress.error else "ok",
            collector=public_part(self._url),
            error=progress.error,
            behind=await self._pipeline.read(endings.count_past, progress.through),
            exported_runs=progress.runs,
            rejected_spans=progress.rejected_spans,
            last_export_at_ms=progress.last_at,
        )
