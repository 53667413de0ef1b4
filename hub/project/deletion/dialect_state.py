"""Takes deleted runs out of what dialects remember. What they hold of other runs stays."""

import re
from collections.abc import Mapping

import msgspec

from hub.coding.dialects.state import Session
from hub.ingest.dialects.ag_ui.dialect import AgUi
from hub.ingest.dialects.ag_ui.run import OpenRun, Stream
from hub.ingest.dialects.base import decode_state, encode_state

_RUN_ID = re.compile(r'"run_?[iI]d":("(?:[^"\\]|\\.)*")')


def keys_naming(states: Mapping[str, str], run_ids: set[str]) -> list[str]:
    """The keys of the states that may hold something of these runs."""
    encoded = {msgspec.json.encode(run_id).decode() for run_id in run_ids}
    return [key for key, text in states.items() if not encoded.isdisjoint(_RUN_ID.findall(text))]


def without_runs(key: str, text: str, run_ids: set[str]) -> str | None:
    """A state without these runs, or None if nothing is left of it."""
    prefix = key.partition(":")[0]
    if prefix == f"{AgUi.name}-thread":
        paused = decode_state(text, OpenRun)
        kept = _open_runs([paused] if paused else [], run_ids)
        return encode_state(kept[0]) if kept else None
    if prefix == AgUi.name:
        kept = _open_runs((decode_state(text, Stream) or Stream()).runs, run_ids)
        return encode_state(Stream(kept)) if kept else None
    session = decode_state(text, Session)
    if session is None or not _has_runs(session):
        return text
    _leave_session(session, run_ids)
    return encode_state(session)


def _open_runs(runs: list[OpenRun], run_ids: set[str]) -> list[OpenRun]:
    kept = [run for run in runs if run.meta.run_id not in run_ids]
    for run in kept:
        run.subagents = _open_runs(run.subagents, run_ids)
    return kept


def _has_runs(session: Session) -> bool:
    """Every field has a default, so another dialect's state reads as a session with no runs."""
    return bool(session.run_id or session.calls or session.subagents or session.stopped)


def _leave_session(session: Session, run_ids: set[str]) -> None:
    session.calls = [call for call in session.calls if call.run_id not in run_ids]
    session.subagents = [child for child in session.subagents if child.run_id not in run_ids]
    session.stopped = [run for run in session.stopped if run.run_id not in run_ids]
    session.model_calls = [call for call in session.model_calls if call.run_id not in run_ids]
    if session.run_id in run_ids:
        # The title is a prompt's first words. The next prompt gives another.
        session.run_id = session.title = None
        session.running = session.prompting = session.your_turn = False
