"""Where alerts go, and which ones. Only `url` and `secret` hold anything private."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from hub.engine.policy import MINUTE, SECOND, matches
from hub.wire.alerts import SEVERITIES, Alert, Severity
from hub.wire.base import InvalidInputError


@dataclass(frozen=True)
class Target:
    kind: Literal["webhook", "notify"]
    url: str = field(repr=False)
    name: str | None = None
    secret: str | None = field(default=None, repr=False)
    timeout: int = 15 * SECOND
    min_severity: Severity = "warning"
    kinds: tuple[str, ...] = ()
    agent: str = "*"
    source: str = "*"
    tool: str = "*"
    # Whether a webhook is told of incidents, as chat always is.
    group: bool = False
    group_interval: int = 5 * MINUTE
    # Filled in by `identify`.
    id: str = ""
    label: str = ""

    @property
    def address_digest(self) -> str:
        return _digest(self.url)

    @property
    def is_grouped(self) -> bool:
        return self.group or self.kind == "notify"

    def wants(self, alert: Alert) -> bool:
        return (
            SEVERITIES.index(alert.severity) >= SEVERITIES.index(self.min_severity)
            and (not self.kinds or alert.kind in self.kinds)
            and any(matches(self.agent, agent) for agent in alert.agents)
            and matches(self.source, alert.source)
            and matches(self.tool, alert.tool_name or "")
        )


def identify(targets: Iterable[Target]) -> list[Target]:
    """Give each target the id that its progress is kept under, and a label that is safe to show."""
    known: dict[str, Target] = {}
    uses: Counter[str] = Counter()
    for target in targets:
        # By name where there is one, so that an address can change and keep its backlog.
        key = f"{target.kind} {target.name or target.url}"
        id = _digest(key)
        label = target.name or public_part(target.url)
        if id in known:
            raise InvalidInputError(
                f"the target {label} is given twice; drop one, or give each its own name"
            )
        uses[label] += 1
        label += f" ({uses[label]})" if uses[label] > 1 else ""
        known[id] = replace(target, id=id, label=label)
    return list(known.values())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def public_part(url: str) -> str:
    scheme = url.partition("://")[0].lower()
    # A chat address may have a token where the host would be. And after a password with an
    # unescaped slash, what parses as the host is part of the credentials.
    if scheme not in ("http", "https") or url.count("@") != urlsplit(url).netloc.count("@"):
        return f"{scheme}://…"
    return f"{scheme}://{urlsplit(url).netloc.rpartition('@')[2]}"
