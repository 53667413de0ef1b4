"""Alerts, incidents, silences and deliveries as others see them."""

from typing import Any, Literal

from hub.wire.base import Count, Frozen, Number, Wire

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")


class Alert(Frozen, kw_only=True, frozen=True):
    id: str
    # Plain text, so that a newer hub's kinds do not break an older reader.
    kind: str
    state: Literal["firing", "resolved"] = "firing"
    severity: Severity
    message: str
    fired_at_ms: int
    source: str
    agent: str | None = None
    session_id: str | None = None
    # The run's `name`, which tells one session of an agent from another.
    title: str | None = None
    run_id: str | None = None
    # The hub's id for the run, and the run's page relative to the hub's address.
    run: str | None = None
    link: str | None = None
    # The `n` of the call in trouble.
    call: int | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    model: str | None = None
    provider: str | None = None
    # The line of an error that says why. Errors that differ only in ids and numbers share a
    # fingerprint.
    error: str | None = None
    fingerprint: str | None = None
    incident_id: str | None = None
    threshold_ms: Number | None = None
    evidence: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies empty defaults)
    resolution: str | None = None
    # Who answered the wait that it was about, if that was through the hub.
    resolved_by: str | None = None
    resolved_at_ms: int | None = None
    acknowledged_at_ms: int | None = None
    acknowledged_by: str | None = None
    silenced: bool = False

    @property
    def agents(self) -> list[str]:
        """Whose runs it is about: a lost source can take several agents with it."""
        return [self.agent or "", *self.evidence.get("agents", ())]


class Incident(Frozen, kw_only=True, frozen=True):
    """The alerts that share a cause."""

    id: str
    state: Literal["firing", "resolved"]
    # Those of its worst alert.
    kind: str
    severity: Severity
    # What is failing.
    title: str = ""
    # The title, for whom and how often. For a single alert, that alert's message.
    message: str = ""
    link: str | None = None
    # The alert that it takes its words and the next five fields from.
    alert_id: str = ""
    model: str | None = None
    provider: str | None = None
    tool_name: str | None = None
    error: str | None = None
    fingerprint: str | None = None
    # How many alerts it has had, how many of them are firing, and how many runs they were about.
    alerts: int
    firing: int
    runs: int
    agents: list[str]
    # Whether there were too many agents to list.
    more_agents: bool = False
    # When its first and its latest alert fired.
    first_at_ms: int
    last_at_ms: int
    resolved_at_ms: int | None = None
    resolution: str | None = None
    acknowledged_at_ms: int | None = None
    acknowledged_by: str | None = None
    # Whether all its firing alerts are.
    silenced: bool = False


class IncidentList(Wire, omit_defaults=True):
    incidents: list[Incident]
    next: str | None
    # If asked for: the alert that each quotes, in the same order, and prompts as in `AlertList`.
    alerts: list[Alert] = []  # noqa: RUF012 (msgspec copies empty defaults)
    prompts: dict[str, str] = {}  # noqa: RUF012 (msgspec copies empty defaults)


class IncidentFrame(Wire, tag="incident"):
    cursor: str
    incident: Incident


class AlertFrame(Wire, tag="alert"):
    cursor: str
    alert: Alert


class Gap(Wire, tag="gap"):
    """The changes after a subscriber's cursor are gone. What is firing follows."""


class AlertHeartbeat(Wire, tag="heartbeat"):
    """Gives a cursor to a subscriber that has had no alert lately."""

    cursor: str
    at_ms: int


class AlertList(Wire, omit_defaults=True):
    alerts: list[Alert]
    next: str | None
    # By alert id, the start of its run's prompt. Alerts leave the hub, so they hold no prompt.
    prompts: dict[str, str] = {}  # noqa: RUF012 (msgspec copies empty defaults)


class Matchers(Frozen, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Each given field must match. `*` stands for any text."""

    kind: str | None = None
    severity: str | None = None
    source: str | None = None
    agent: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    tool_name: str | None = None
    incident_id: str | None = None


class NewSilence(Wire):
    matchers: Matchers
    duration_ms: Count
    comment: str = ""


class Silence(Frozen, frozen=True):
    id: str
    matchers: Matchers
    comment: str
    created_at_ms: int
    ends_at_ms: int
    by: str | None = None


class SilenceList(Wire):
    silences: list[Silence]


class Delivery(Frozen, frozen=True):
    """The latest attempt to bring one change of one alert to one target."""

    target: str
    change: int
    alert_id: str
    alert_state: Literal["firing", "resolved"]
    state: Literal["delivered", "retrying", "failed"]
    attempts: int
    at_ms: int
    error: str | None = None
    next_attempt_at_ms: int | None = None


class TargetTest(Frozen, frozen=True):
    at_ms: int
    error: str | None


class Target(Wire):
    """A webhook or chat address. `name` shows no credentials."""

    id: str
    kind: Literal["webhook", "notify"]
    name: str
    state: Literal["ok", "retrying", "failed"]
    # Alert changes that it has not dealt with yet.
    behind: int
    last: Delivery | None
    last_test: TargetTest | None = None


class TargetList(Wire):
    targets: list[Target]


class Trial(Wire):
    """How a test alert fared at the target with this name."""

    target: str
    ok: bool
    error: str | None


class TrialList(Wire):
    results: list[Trial]


class DeliveryList(Wire):
    targets: list[Target]
    deliveries: list[Delivery]
    # The alerts that those deliveries carried, as they are now.
    alerts: list[Alert] = []  # noqa: RUF012 (msgspec copies empty defaults)
