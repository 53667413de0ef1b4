"""`livehub alerts`: lists or follows alerts, and tries the targets that they go to."""

from contextlib import suppress
from itertools import islice
from typing import Annotated, Literal, TypeVar

from cyclopts import App, Parameter
from rich.text import Text

from hub.cli.display.tables import print_alerts, print_incidents
from hub.cli.display.terminal import (
    console,
    moment,
    one_line,
    print_json,
    print_list,
    print_table,
    state,
)
from hub.cli.options import AsJson, Flag, Limit
from hub.cli.remote import LOCAL, Remote
from hub.wire.alerts import Alert, AlertFrame, AlertList, Gap, Incident, TrialList
from hub.wire.base import InvalidInputError

Listed = TypeVar("Listed", Alert, Incident)

alerts = App(name="alerts", help="List or follow alerts, or test their targets.")


@alerts.default
def list_alerts(
    *,
    follow: Flag = False,
    after: str | None = None,
    kind: str | None = None,
    agent: str | None = None,
    severity: str | None = None,
    incident: str | None = None,
    only: Annotated[Literal["firing", "resolved"] | None, Parameter(name="--state")] = None,
    limit: Limit = 20,
    json: AsJson = False,
    remote: Remote = LOCAL,
) -> None:
    """List the incidents that are firing, then the latest resolved ones. --json lists alerts.

    Parameters
    ----------
    follow
        Print what is firing, then each change as it happens, across restarts of the hub.
    after
        With --follow, start after this cursor, as --json printed it.
    kind
        Only these kinds, separated by commas.
    agent
        Only this agent's.
    severity
        Only these severities, separated by commas.
    incident
        List this incident's alerts.
    only
        Only alerts in this state.
    """
    if after is not None and not follow:
        raise InvalidInputError("--after needs --follow.")
    if incident is not None and follow:
        raise InvalidInputError("--incident cannot be used with --follow.")
    query = {"kind": kind, "agent": agent, "severity": severity}
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(remote, query, after, only, json)
        return
    found = _latest(remote, "alerts", Alert, query | {"incidentId": incident}, only, limit + 1)
    if json or incident is not None or not any(alert.incident_id for alert in found):
        print_list("alerts", found, limit, json, print_alerts, "No alerts.")
        return
    incidents = _latest(remote, "incidents", Incident, query, only, limit + 1)
    print_list("incidents", incidents, limit, json, print_incidents, "No incidents.")


def _latest(
    remote: Remote,
    name: str,
    shape: type[Listed],
    query: dict[str, str | None],
    only: str | None,
    count: int,
) -> list[Listed]:
    # By id, since one can resolve between the two requests.
    found: dict[str, Listed] = {}
    for wanted in [only] if only else ["firing", "resolved"]:
        listed = remote.each(f"/api/{name}", name, shape, **query, state=wanted, limit=100)
        found |= {item.id: item for item in islice(listed, count - len(found))}
    return list(found.values())


def _follow(
    remote: Remote, query: dict[str, str | None], after: str | None, only: str | None, json: bool
) -> None:
    from hub.client import AlertStream

    # The stream waits for a hub that is away, so a wrong address must be found out first.
    remote.get("/api/alerts", AlertList, **query, limit=1)
    on_gap = (lambda: print_json(Gap(), indent=-1)) if json else None
    stream = AlertStream(remote.failover, query, after, on_gap, None)
    for alert in stream:
        if only not in (None, alert.state):
            continue
        if json:
            print_json(AlertFrame(stream.cursor or "", alert), indent=-1)
        else:
            console().print(_change(alert), soft_wrap=True)


def _change(alert: Alert) -> Text:
    word = state("resolved" if alert.state == "resolved" else alert.severity)
    word.truncate(len("resolved"), pad=True)
    ending = f" ({alert.resolution})" if alert.resolution else ""
    who = (alert.agent or alert.source) + (f" ({alert.title})" if alert.title else "")
    what = f"{alert.kind} {who} {alert.run or ''}: {alert.message}{ending}"
    when = Text(moment(alert.resolved_at_ms or alert.fired_at_ms), "dim")
    return Text("  ").join([when, word, Text(one_line(what))])


@alerts.command(name="test")
def try_targets(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Send a test alert to each of the hub's webhooks and chat targets."""
    trials = remote.request("POST", "/api/alerts/test", TrialList)
    if not trials.results:
        raise InvalidInputError("The hub has no targets: start it with --webhook or --notify.")
    if json:
        print_json(trials)
    else:
        print_table(
            ("*target", "result", "*error"),
            ((t.target, state("ok" if t.ok else "failed"), t.error) for t in trials.results),
        )
    if not all(trial.ok for trial in trials.results):
        raise SystemExit(1)
