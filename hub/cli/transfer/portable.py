"""History as events from which another hub makes the same history."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec

from hub.cli.display.terminal import json_line
from hub.cli.options import EVERY_RUN, RunFilter
from hub.cli.remote import Remote, segment
from hub.client._transport.address import RefusedError
from hub.ingest.dialects import agentfootprint
from hub.parsing.compaction import InputCompactor
from hub.parsing.decode import Json
from hub.wire.decisions import Execution, LoggedDecision
from hub.wire.events import ExecutionFields, OutcomeFields, PostedDecisionPayload, Usage
from hub.wire.history import LlmSpan, RunDetail, StoredEvent
from hub.wire.live import RunSummary

_POSTED = (
    ("posted_decision", "/api/decisions", "decisions", LoggedDecision, PostedDecisionPayload),
    ("posted_execution", "/api/tool-executions", "executions", Execution, ExecutionFields),
)


@contextmanager
def unless_gone() -> Iterator[None]:
    """A run can expire, or be deleted, between being listed and being read."""
    try:
        yield
    except RefusedError as error:
        if error.status != 404:
            raise


def posted_events(remote: Remote, only: RunFilter) -> Iterator[bytes]:
    """A line for each record with no run, oldest first. Only a session and times can match one."""
    if replace(only, session=None, since=None, until=None) != EVERY_RUN:
        return
    query: dict[str, Any] = only.query()
    since, until = query["since"] or 0, 2**62 if query["until"] is None else query["until"]
    for type, path, key, shape, payload in _POSTED:
        # The hub lists the newest first, and there may be more than memory should hold.
        with tempfile.TemporaryFile() as spool:
            starts = []
            record: Any
            for record in remote.each(path, key, shape, posted="true", sessionId=only.session):
                if since <= record.at_ms <= until:
                    meta = {"runId": record.id, "recordedAtMs": record.at_ms}
                    fields = msgspec.convert(record, payload, from_attributes=True)
                    starts.append(spool.tell())
                    spool.write(json_line({"type": type, "payload": fields, "meta": meta}))
            for start in reversed(starts):
                spool.seek(start)
                yield spool.readline()


def run_events(remote: Remote, run: RunSummary, parent: RunSummary | None) -> list[Json]:
    """A run's events, marked so that another hub makes the same run of them in any company."""
    identity: Json = {"runId": run.run_id, "source": run.source, "concurrent": True}
    if parent:
        # The parent may have been known by a later runId, which the export does not keep.
        identity |= {"parentRunId": parent.run_id, "parentSource": parent.source}
    path, compactor = f"/api/runs/{segment(run.id)}", InputCompactor()
    events: list[Json] = []
    at_ms = run.started_at_ms
    for event in remote.each(f"{path}/events", "events", StoredEvent, limit=500, withInput="true"):
        at_ms, payload = event.at_ms, event.payload
        meta = {**event.meta, **identity, "recordedAtMs": at_ms}
        meta.pop("resumesRunId", None)
        if event.type.startswith(agentfootprint.PREFIX) and meta.get("branch"):
            # The hub translates these again, and without its branch an exit would end the run.
            meta["subflowPath"] = meta["branch"].split("/")
        if event.type == "llm_start" and "input" in payload:
            payload["input"], payload["inputRef"] = compactor.compact(run.id, payload["input"])
        events.append({"type": event.type, "payload": payload, "meta": meta})
    if run.cost_usd is not None or any(event["type"] == "decision" for event in events):
        detail = remote.get(path, RunDetail)
        _add_costs(events, [call for call in detail.calls if isinstance(call, LlmSpan)])
        events += _later_outcomes(events, detail, identity)
    if run.status == "lost":
        meta = {**identity, "recordedAtMs": run.ended_at_ms or at_ms}
        events.append({"type": "run_end", "payload": {"status": "lost"}, "meta": meta})
    for number, each in enumerate(events, 1):
        each["meta"]["recordedPlace"] = events[0]["meta"]["recordedAtMs"], number
    return events


def _add_costs(events: list[Json], calls: list[LlmSpan]) -> None:
    """Put the costs that the hub worked out into the calls' ends, since prices differ by hub."""
    by_key: dict[tuple[Any, ...], list[tuple[int, Json]]] = defaultdict(list)
    for place, event in enumerate(events):
        if event["type"] in ("llm_start", "llm_end", "llm_cost"):
            meta = event["meta"]
            by_key[meta.get("branch"), meta.get("runtimeStageId")].append((place, event))
    starts = (place for place, event in enumerate(events) if event["type"] == "llm_start")
    call_at = dict(zip(starts, sorted(calls, key=lambda call: call.n), strict=False))
    for own in by_key.values():
        # A producer that reports costs by themselves needs none, and would have them added twice.
        if any(event["type"] == "llm_cost" for _, event in own):
            continue
        # An end may come late, early or twice, so it is matched to its call by its usage.
        priced: dict[Usage | None, list[LlmSpan]] = defaultdict(list)
        for call in (call_at[place] for place, _ in reversed(own) if place in call_at):
            priced[call.usage].append(call)
        for payload in (event["payload"] for _, event in own if "usage" in event["payload"]):
            same = priced[msgspec.convert(payload["usage"], Usage).with_whole_totals()]
            ended = same.pop() if same else None
            if ended and ended.cost_usd is not None:
                payload.setdefault("costUsd", ended.cost_usd)
                if ended.cost_partial:
                    payload["otherFees"] = True


def _later_outcomes(events: list[Json], run: RunDetail, identity: Json) -> list[Json]:
    """The outcomes of its decisions that came from elsewhere, such as the page."""
    own = {
        event["payload"]["decisionId"]: event["meta"]["recordedAtMs"]
        for event in events
        if event["type"] == "decision_outcome"
    }
    later = []
    for decision in run.decisions:
        # The hub adds the run's number to an id that another run has used.
        id = decision.id.removesuffix(f"~{run.id.rpartition('-')[2]}")
        if decision.outcome is not None and own.get(id) != decision.outcome_at_ms:
            fields = msgspec.convert(decision, OutcomeFields, from_attributes=True)
            payload = {"decisionId": id, **msgspec.to_builtins(fields)}
            meta = {**identity, "recordedAtMs": decision.outcome_at_ms}
            later.append({"type": "decision_outcome", "payload": payload, "meta": meta})
    return later
