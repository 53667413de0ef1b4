"""Options that several commands share."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from hub.parsing.units import parse_duration
from hub.wire.base import InvalidInputError

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
AsJson = Annotated[Flag, Parameter(help="Print JSON instead of text.")]
# A file's name, or `-` for standard input or output.
FileName = Annotated[str, Parameter(allow_leading_hyphen=True)]
Limit = Annotated[int, Parameter(validator=Number(gte=1), help="The most to list.")]


@Parameter(name="*", group="Filters")
@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """Which runs a command is about.

    Parameters
    ----------
    source
        Only runs of this source.
    agent
        Only runs of this agent.
    session
        Only runs with this sessionId.
    run_id
        Only runs with this runId.
    status
        Only these statuses, separated by commas.
    since
        Only runs that started after this: an age such as 2h, or a date such as 2026-03-01T09:00.
    until
        Only runs that started before this, in the same forms.
    search
        Only runs with these words in their prompts, output, errors or tool calls.
    label
        Only runs with this label, as NAME:VALUE. Repeat it to require several.
    model
        Only runs that called this model.
    tool
        Only runs that called this tool.
    error
        Only runs with this error: a fingerprint from `livehub errors`.
    """

    source: str | None = None
    agent: str | None = None
    session: str | None = None
    run_id: str | None = None
    status: str | None = None
    since: str | None = None
    until: str | None = None
    search: str | None = None
    label: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = ()
    model: str | None = None
    tool: str | None = None
    error: str | None = None

    def query(self) -> dict[str, object]:
        return {
            "source": self.source,
            "agent": self.agent,
            "sessionId": self.session,
            "runId": self.run_id,
            "status": self.status,
            "since": _time_ms("--since", self.since),
            "until": _time_ms("--until", self.until),
            "q": self.search,
            "label": self.label,
            "model": self.model,
            "tool": self.tool,
            "error": self.error,
        }


EVERY_RUN = RunFilter()


def duration_ms(option: str, text: str) -> int:
    try:
        return parse_duration(text)
    except InvalidInputError as error:
        raise InvalidInputError(f"{option}: {error}.") from None


def _time_ms(option: str, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        return max(0, round(time.time() * 1000) - parse_duration(text))
    except InvalidInputError:
        pass
    if text.isascii() and text.isdigit() and len(text) == 13:
        return int(text)
    try:
        return max(0, round(datetime.fromisoformat(text.strip()).timestamp() * 1000))
    except (ValueError, OverflowError, OSError):
        raise InvalidInputError(
            f"{option} takes an age such as 2h, a date such as 2026-03-01 or 2026-03-01T09:00, "
            f"or Unix milliseconds, not {text!r}."
        ) from None
