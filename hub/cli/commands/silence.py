"""`livehub silence`: stops matching alerts from being delivered for a time."""

from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from hub.cli.display.terminal import moment, print_json, print_table, say
from hub.cli.options import AsJson, duration_ms
from hub.cli.remote import LOCAL, Remote, segment
from hub.wire.alerts import Matchers, NewSilence, Silence
from hub.wire.base import InvalidInputError

silence = App(name="silence", help="Add, list or remove silences.")


class _Silence(Silence, frozen=True):
    # A newer hub may match on more fields. Leaving one out would misstate what is silenced.
    matchers: dict[str, object]  # type: ignore[assignment]


class _Silences(msgspec.Struct):
    silences: list[_Silence]


@silence.command
def add(
    *,
    duration: Annotated[str, Parameter(name="--for")] = "1h",
    kind: str | None = None,
    severity: str | None = None,
    source: str | None = None,
    agent: str | None = None,
    session: str | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    incident: str | None = None,
    comment: str = "",
    json: AsJson = False,
    remote: Remote = LOCAL,
) -> None:
    """Silence the alerts that match every given option. In each, `*` stands for any text.

    Parameters
    ----------
    duration
        How long it lasts, such as 30m or 2d.
    kind
        The alert's kind, such as tool_slow.
    severity
        info, warning or critical.
    source
        The source's name.
    agent
        The agent's name.
    session
        The sessionId.
    run_id
        The runId.
    tool
        The tool's name.
    incident
        An incident's id.
    comment
        Why, for whoever finds it.
    """
    matchers = Matchers(
        kind=kind,
        severity=severity,
        source=source,
        agent=agent,
        session_id=session,
        run_id=run_id,
        tool_name=tool,
        incident_id=incident,
    )
    if matchers == Matchers():
        raise InvalidInputError(
            "Say what to silence, such as --tool search, or --kind '*' for all."
        )
    wanted = NewSilence(matchers, duration_ms("--for", duration), comment)
    made = remote.request("POST", "/api/silences", _Silence, wanted)
    if json:
        print_json(made)
    else:
        say(f"Silence {made.id} covers {_describe(made)} until {moment(made.ends_at_ms)}.")


@silence.default
@silence.command(name="list")
def list_silences(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """List the silences in force."""
    found = remote.get("/api/silences", _Silences)
    if json:
        print_json(found)
    elif found.silences:
        print_table(
            ("id", "until", "*matches", "*comment"),
            ((s.id, moment(s.ends_at_ms), _describe(s), s.comment) for s in found.silences),
        )
    else:
        say("No silences.")


@silence.command
def remove(id: str, /, *, remote: Remote = LOCAL) -> None:
    """End a silence now.

    Parameters
    ----------
    id
        An id from `livehub silence list`.
    """
    remote.request("DELETE", f"/api/silences/{segment(id)}")
    say(f"Removed silence {id}.")


def _describe(entry: _Silence) -> str:
    return " ".join(f"{name}={value}" for name, value in entry.matchers.items())
