"""Every setting, once: its default, how it is read, and its line of help.

A setting belongs either to the process or to one project. The flags, the variables and the top
level of the settings file give both: the node's, and those of its default project.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from hub.engine.policy import Policy, Price
from hub.parsing import values
from hub.settings import formats
from hub.settings.members import Member, Oidc
from hub.settings.targets import Target
from hub.settings.tokens import DEFAULT_PROJECT, Grant, Token
from hub.wire.frames import Limits
from hub.wire.status import TokenRole


class Option(NamedTuple):
    read: Callable[[object], Any]
    # As a person would write it.
    default: str | None
    help: str
    repeatable: bool


def option(read: Callable[[object], Any], default: str | None, help: str) -> Any:
    value = None if default is None else read(default)
    return field(default=value, metadata={"option": Option(read, default, help, False)})


def repeatable(read: Callable[[object], Any], help: str) -> Any:
    return field(default=(), metadata={"option": Option(read, None, help, True)})


@dataclass(frozen=True, repr=False)
class NodeSettings:
    host: str = option(values.text, "127.0.0.1", "The address to listen on.")
    port: int = option(values.whole(0, 65535), "8700", "The port; 0 picks a free one.")
    token: str | None = option(formats.token, None, "Grants everything.")
    ingest_token: str | None = option(formats.token, None, "Only sends events and decisions.")
    read_token: str | None = option(formats.token, None, "Only reads.")
    copies: int = option(values.whole(1, 100), "2", "How many nodes of a cluster hold a project.")
    node_url: str | None = option(
        formats.web_address, None, "Where clients can reach this very node of a cluster."
    )
    # From tables in the settings file alone.
    tokens: tuple[Token, ...] = ()
    oidc: Oidc | None = None
    members: tuple[Member, ...] = ()
    # What each `[projects.NAME]` table gives, by field.
    projects: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Loads the settings anew, with the same flags and variables. None if there is no file.
    read_again: "Callable[[], Settings] | None" = field(default=None, compare=False)

    @property
    def grants(self) -> list[tuple[str, Grant]]:
        """All that is granted, each with words for where the file does so."""
        tokens = [(f"the token {token.name!r}", token.grant) for token in self.all_tokens]
        members = [(f"the member {m.group or m.email!r}", m.grant) for m in self.members]
        return tokens + members

    @property
    def all_tokens(self) -> tuple[Token, ...]:
        flags: dict[TokenRole, str | None] = {
            "admin": self.token,
            "ingest": self.ingest_token,
            "read": self.read_token,
        }
        return *(Token(role, token, role) for role, token in flags.items() if token), *self.tokens


@dataclass(frozen=True, repr=False)
class ProjectSettings:
    name: str = DEFAULT_PROJECT
    data: Path | None = option(formats.path, None, "The data folder; by default the platform's.")  # noqa: RUF009
    public_url: str | None = option(
        formats.web_address, None, "The address that people use, behind a proxy."
    )
    ping_interval: int = option(
        values.positive_duration, "15s", "How often idle connections are kept alive."
    )

    redact: bool = option(values.switch, "true", "Mask credentials in what agents send.")
    redact_pattern: tuple[str, ...] = repeatable(
        formats.pattern, "A regular expression to mask as well."
    )

    slow_alerts: bool = option(values.switch, "true", "Alert on slow tool calls.")
    slow_default: int = option(
        values.positive_duration, "120s", "The slow threshold until one is learned."
    )
    slow_floor: int | None = option(
        values.duration, None, "The least learned threshold; by default --slow-default."
    )
    slow_min_samples: int = option(values.whole(1, 200), "3", "Calls needed to learn a threshold.")
    slow_multiplier: float = option(values.number, "2", "Times the longest recent call.")
    lost_after: int = option(values.duration, "30s", "How long a source may be away.")
    silent_after: int = option(
        values.positive_duration, "1h", "How long a run with no socket may be quiet."
    )
    idle_after: int = option(
        values.positive_duration, "10m", "When an idle run counts as completed."
    )
    abandon_after: int = option(
        values.positive_duration, "7d", "When any quiet run counts as interrupted."
    )

    webhook: tuple[str, ...] = repeatable(formats.web_address, "An address to post alerts to.")
    webhook_secret: str | None = option(
        formats.signing_secret, None, "Signs webhooks; by default the hub makes one."
    )
    notify: tuple[str, ...] = repeatable(
        formats.chat_address, "An apprise address, such as ntfy://topic, to send alerts to."
    )

    otlp_export: str | None = option(
        formats.web_address, None, "An OTLP/HTTP traces endpoint to send finished runs to."
    )
    otlp_export_header: tuple[tuple[str, str], ...] = repeatable(
        formats.header, "A header for it, as NAME=VALUE."
    )
    otlp_export_content: bool = option(
        values.switch, "true", "Export prompts, answers, arguments and results too."
    )
    metrics_label: tuple[str, ...] = repeatable(
        values.text, "A run label to split the metrics of cost and tokens by."
    )

    retain: int = option(values.positive_duration, "30d", "How long ended runs are kept.")
    max_size: int = option(formats.size(1_000_000), "5GB", "The most that the data folder holds.")

    nats: tuple[str, ...] = repeatable(
        formats.nats_addresses, "A NATS server, to join the cluster whose log is there."
    )
    nats_stream: str = option(formats.stream_name, "livehub", "The name of the cluster's stream.")
    nats_replicas: int | None = option(
        values.whole(1, 5), None, "Copies of the stream; by default 3, or 1 on a lone server."
    )
    nats_max_size: int | None = option(
        formats.size(1_000_000), None, "The most that the stream holds; by default 1GB."
    )
    nats_creds: Path | None = option(formats.path, None, "A NATS credentials file.")  # noqa: RUF009
    nats_ca: Path | None = option(formats.path, None, "The authority to trust for NATS, as PEM.")  # noqa: RUF009
    nats_cert: Path | None = option(formats.path, None, "A client certificate for NATS, as PEM.")  # noqa: RUF009
    nats_key: Path | None = option(formats.path, None, "Its key, if that is in another file.")  # noqa: RUF009

    max_frame: int = option(formats.size(1024), "16MiB", "The largest frame or body.")
    max_value: int = option(formats.size(256), "256KiB", "Larger values are cut.")
    max_depth: int = option(values.whole(1, 128), "64", "Deeper values are cut.")
    max_id: int = option(values.whole(1), "1024", "The most characters in an id.")
    max_open: int = option(values.whole(1), "10000", "The most open calls and turns in a run.")
    max_runs: int = option(values.whole(1), "100000", "The most live runs.")

    # These come from tables in the settings file alone.
    rules: tuple[dict[str, Any], ...] = ()
    prices: tuple[tuple[str, Price], ...] = ()
    targets: tuple[Target, ...] = ()

    @property
    def folder(self) -> Path:
        return self.data or platformdirs.user_data_path("livehub", appauthor=False)

    @property
    def limits(self) -> Limits:
        return Limits(
            frame_bytes=self.max_frame,
            value_bytes=self.max_value,
            depth=self.max_depth,
            id_chars=self.max_id,
            open_boundaries=self.max_open,
            live_runs=self.max_runs,
        )

    @property
    def policy(self) -> Policy:
        shared = {name: getattr(self, name) for name in Policy.__struct_fields__}
        if self.slow_floor is None:
            shared["slow_floor"] = self.slow_default
        return Policy(**shared)


# Where alerts and runs are sent, and by which rules, is each project's own affair. With a shared
# secret, one team's receiver could sign an alert for another's.
_NOT_INHERITED = (
    *("rules", "targets", "webhook", "webhook_secret", "notify"),
    *("otlp_export", "otlp_export_header"),
)
_OF_THE_HUB = (
    *("data", "public_url", "ping_interval"),
    *("nats", "nats_stream", "nats_creds", "nats_ca", "nats_cert", "nats_key"),
)


@dataclass(frozen=True, repr=False)
class Settings(ProjectSettings, NodeSettings):
    @property
    def all_projects(self) -> dict[str, ProjectSettings]:
        """Each project's settings, with `default` first. None has the node's port or tokens."""
        names = [item.name for item in fields(ProjectSettings)]
        default = ProjectSettings(**{name: getattr(self, name) for name in names})
        others = {name: _inherit(default, name, own) for name, own in sorted(self.projects.items())}
        return {DEFAULT_PROJECT: default, **others}


def _inherit(top: ProjectSettings, name: str, own: dict[str, Any]) -> ProjectSettings:
    chosen = {key: getattr(ProjectSettings, key) for key in _NOT_INHERITED} | own
    # These add to the top level's. The first price that matches is used.
    chosen["redact_pattern"] = top.redact_pattern + own.get("redact_pattern", ())
    chosen["prices"] = own.get("prices", ()) + top.prices
    return replace(
        top,
        name=name,
        data=top.folder / "projects" / name,
        public_url=top.public_url and f"{top.public_url.rstrip('/')}/p/{name}",
        nats_stream=f"{top.nats_stream}_{name}",
        **chosen,
    )


OPTIONS: dict[str, Option] = {
    item.name: item.metadata["option"] for item in fields(Settings) if item.metadata
}
# Those that a `[projects.NAME]` table may give.
PROJECT_OPTIONS = [
    item.name for item in fields(ProjectSettings) if item.metadata and item.name not in _OF_THE_HUB
]
