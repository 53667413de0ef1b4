"""How the hub and its sources are doing."""

from typing import Literal

from hub.wire.base import Frozen, Wire

TokenRole = Literal["read", "ingest", "operator", "admin"]


class Identity(Wire):
    """What the hub knows of the token that a request carries."""

    # Whether the hub has tokens at all. Without them, the account that runs it is the admin.
    secured: bool
    # Both are null if the request carried no token and needed one.
    name: str | None = None
    role: TokenRole | None = None
    # The patterns of the sources that it is limited to, or null if it has no limit.
    sources: list[str] | None = None


class Health(Wire, omit_defaults=True):
    status: Literal["ok", "unavailable"]
    version: str
    error: str | None = None
    # Set if no node of a cluster has the whole history from before this time.
    history_since_ms: int | None = None
    # In a cluster, whether this is the hub that delivers webhooks.
    lease_holder: bool | None = None
    # In a cluster, this node's name.
    node: str | None = None


class ProjectStatus(Wire):
    name: str
    # The caller's role in it.
    role: TokenRole
    # Counts of runs and alerts. They are null while the project is not open.
    running: int | None = None
    waiting: int | None = None
    alerts_firing: int | None = None
    # Whether it has an alert or a waiting run that nobody has acknowledged or silenced.
    needs_attention: bool | None = None
    # Why it cannot do its job, if it cannot.
    error: str | None = None
    # In a cluster, the names of the nodes that hold it whole.
    nodes: list[str] | None = None


class NodeStatus(Wire):
    name: str
    version: str
    # False once it has been silent for five seconds.
    alive: bool
    # What it has of the projects that the caller may read.
    projects: dict[str, Literal["copying", "whole", "leaving", "failed"]]


class ProjectList(Wire, omit_defaults=True):
    projects: list[ProjectStatus]
    # Only in a cluster.
    nodes: list[NodeStatus] | None = None


class Reloaded(Wire):
    projects: list[str]
    # The keys that have changed in the file, and keep their old values until a restart.
    needs_restart: list[str]


class SourceStatus(Wire):
    name: str
    connected: bool
    last_event_at_ms: int | None
    last_event_type: str | None
    events: int
    refused: int
    # Events that the producer says it dropped from its own buffer.
    dropped: int
    live_runs: int
    # Spans that were no agent, model call or tool call, and held none.
    ignored: int = 0


class RefusedEvent(Frozen, frozen=True):
    """Events of one type that a source had refused for one reason. The rest tells of the latest."""

    at_ms: int
    source: str
    reason: str
    count: int = 1
    type: str | None = None
    run_id: str | None = None
    agent: str | None = None
    # The start of the event as JSON, masked.
    excerpt: str | None = None
    # It was taken after all, without the misspelt field that `reason` names.
    accepted: bool = False


class UnknownType(Wire):
    type: str
    count: int
    source: str
    last_at_ms: int
    # The native type that it is nearest to in spelling, if any is near.
    suggestion: str | None
    # `source` sent it last. These are the counts of the latest 20 that have sent it.
    sources: dict[str, int]


class SourceList(Wire):
    sources: list[SourceStatus]
    refused: list[RefusedEvent]
    unknown: list[UnknownType]


class Pulse(Wire):
    """Activity in the recent past, oldest first. The last step ends at `at_ms`."""

    at_ms: int
    step_ms: int
    tokens: list[int]
    tool_calls: list[int]
    errors: list[int]
    cost_usd: list[float]


class ExportStatus(Wire):
    """How `--otlp-export` is doing."""

    state: Literal["off", "ok", "retrying", "incomplete"]
    # Its address without the path or any credentials.
    collector: str | None = None
    error: str | None = None
    # Ended runs that it has yet to take.
    behind: int = 0
    exported_runs: int = 0
    rejected_spans: int = 0
    last_export_at_ms: int | None = None
    # Runs that it may lack, whole or in part. They go again only when somebody asks.
    given_up_runs: int = 0
    given_up_reason: str | None = None
