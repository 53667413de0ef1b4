"""The coding agents' own OTLP: their logs join their sessions, and their traces yield to hooks."""

import asyncio
from collections import defaultdict

from hub.coding.dialects.claude_code import ClaudeCode
from hub.coding.dialects.codex import Codex
from hub.coding.dialects.gemini_cli import GeminiCli
from hub.coding.dialects.hooks import CodingAgent, LogRecord, now_ms
from hub.coding.dialects.state import Session
from hub.ingest.dialects.base import encode_state, state_key
from hub.ingest.dialects.otlp.body import ServiceSpans, read_logs
from hub.ingest.dialects.otlp.dialect import Otlp, OtlpTraces
from hub.parsing.decode import Json
from hub.wire.base import ForbiddenError, Wire

_PROGRAMS = (ClaudeCode, Codex, GeminiCli)


def identify(body: object, attributes: Json) -> tuple[type[CodingAgent], LogRecord] | None:
    """Claude Code has the event's full name in the body, and the others in an attribute."""
    session_id = attributes.get("session.id") or attributes.get("conversation.id")
    if not isinstance(session_id, str):
        return None
    for program in _PROGRAMS:
        for name in (attributes.get("event.name"), body):
            if isinstance(name, str) and name.startswith(program.log_prefix):
                return program, LogRecord(
                    name.removeprefix(program.log_prefix), session_id, attributes
                )
    return None


class TracesBesideHooks(OtlpTraces):
    """Take an OTLP/HTTP trace export, as protobuf or JSON."""

    async def wanted(self, spans: ServiceSpans) -> ServiceSpans:
        """Leave out the spans of sessions that send hooks, or their runs would show twice."""
        names = [program.name for program in _PROGRAMS]
        keys = [
            state_key(service, str(span.attributes.get("session.id"))) if service in names else None
            for service, span in spans
        ]
        async with self.hold({key: Session for key in keys if key}) as saved:
            hooked = {key for key, session in saved.items() if session and session.agent}
        return [pair for pair, key in zip(spans, keys, strict=True) if key not in hooked]


class OtlpLogs(Otlp):
    """Take an OTLP/HTTP log export, as protobuf or JSON. Only coding agents' records are used."""

    path, operation_id = "/v1/logs", "post_logs"
    query_type = Wire

    async def receive(self, data: bytes) -> None:
        # In a thread even if it is small, because the first one loads the protobuf library.
        records = await asyncio.to_thread(read_logs, data, self.content_type)
        sessions: dict[tuple[type[CodingAgent], str], list[LogRecord]] = defaultdict(list)
        for program, record in filter(None, (identify(*record) for record in records)):
            sessions[program, record.session_id].append(record)
        forbidden = None
        for (program, session_id), own in sessions.items():
            try:
                await self._store(program, session_id, own, len(data))
            except ForbiddenError as error:
                # The records of the programs that the token does allow still count.
                forbidden = error
        if forbidden is not None:
            raise forbidden

    async def _store(
        self, program: type[CodingAgent], session_id: str, records: list[LogRecord], size: int
    ) -> None:
        self.source = program.name
        key, mask = state_key(program.name, session_id), self.hub.cleaner.text
        self.hub.check_source(self.source)
        async with self.hold({key: Session}) as saved:
            session = saved[key] or Session()
            before = encode_state(session)
            frame = await self.parse(
                size, records, lambda record: program.translate_log(record, session, now_ms(), mask)
            )
            if frame.events or frame.refused or encode_state(session) != before:
                await self.commit(frame, size, {key: session})
