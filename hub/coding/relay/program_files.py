"""Reads the two files in which an agent records something that none of its hooks says.

Neither format is a promise of its program's, so whatever cannot be read counts as not there.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Status(NamedTuple):
    # `busy`, `waiting`, `idle`, or `shell` for idle with a command in the background.
    name: str | None = None
    since: float = 0
    title: str | None = None


def read_status(transcript_path: str, pid: int, session_id: str) -> Status:
    """Claude Code keeps `sessions/PID.json` beside the `projects` folder of its transcripts."""
    try:
        path = Path(transcript_path).parents[2] / "sessions" / f"{pid}.json"
        record = json.loads(path.read_bytes())
        if record["sessionId"] != session_id:
            return Status()
        title = None if record.get("nameSource") == "derived" else record.get("name")
        return Status(record.get("status"), record.get("statusUpdatedAt", 0) / 1000, title)
    except _UNREADABLE:
        return Status()


class Transcript:
    """Gemini CLI's transcript, the only place that tells of a cancelled or failed turn."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._path: Path | None = None
        self._offset = 0

    def follow(self, path: str) -> None:
        if Path(path) != self._path:
            self._path, self._offset = Path(path), 0

    def endings(self, until: float) -> Iterator[str | None]:
        """The error of each turn that failed up to then, and None for each that was cancelled."""
        for line in self._new_lines():
            at, error = _read_ending(line)
            if at > until:
                return
            self._offset += len(line)
            # A resumed session's transcript has the endings of earlier days too.
            if at >= self._since:
                yield error

    def _new_lines(self) -> Iterator[bytes]:
        if self._path is None:
            return
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                yield from (line for line in file if line.endswith(b"\n"))
        except (OSError, ValueError):
            return


def _read_ending(line: bytes) -> tuple[float, str | None]:
    """When the line says that a turn ended, or 0 if it says something else; and its error."""
    try:
        record = json.loads(line)
        at, content = datetime.fromisoformat(record["timestamp"]).timestamp(), record["content"]
        if record["type"] == "error" and content.startswith("[API Error"):
            return at, content
        return at if (record["type"], content) == ("info", "Request cancelled.") else 0, None
    except _UNREADABLE:
        return 0, None
