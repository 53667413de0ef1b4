"""Turns any number of alert changes into one short chat message.

Text from agents cannot mention people, format the message or make a link. An alert is shown by its
own severity and message, so a new kind needs nothing here.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from hub.outputs.notify.transport import Notification, with_absolute_link
from hub.parsing.units import clip
from hub.wire.alerts import SEVERITIES, Alert

# Discord takes 2,000 characters, the least of the common chat services.
_MAX_CHARS = 1700
_MESSAGE_CHARS = 400
# Each service escapes differently, and some not at all. Look-alikes mean nothing to any of them.
_MARKUP = re.compile(
    r"""[@<>&*`~\[\]{}|#\\]
    | (?<![^\W_])_ | _(?![^\W_])  # except inside a word, as in web_search
    | :(?=//|[\w+-]+:)            # links and emoji""",
    re.VERBOSE,
)
_FULL_WIDTH = 0xFEE0


class Message(NamedTuple):
    title: str
    body: str
    tone: Literal["info", "warning", "failure", "success"]


def plain_text(text: str, chars: int) -> str:
    """One line that cannot mention, format, link or reorder."""
    line = " ".join(text.split())
    visible = "".join(c for c in clip(line, chars) if unicodedata.category(c)[0] != "C")
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), visible)


def compose(items: Sequence[Notification], public_url: str | None) -> Message:
    # An alert that fired and ended since the last message is told once, as ended.
    alerts = list({item.alert.id: item.alert for item in items if item.alert}.values())
    alerts.sort(key=lambda alert: (alert.state != "firing", -SEVERITIES.index(alert.severity)))
    groups: dict[tuple[str | None, ...], list[Alert]] = defaultdict(list)
    for alert in alerts:
        about = (alert.agent, alert.title, alert.tool_name)
        groups[alert.state, alert.severity, alert.kind, *about].append(alert)
    lines, left_out = [], len(alerts)
    if any(item.alert is None for item in items):
        lines.append("Some earlier alerts expired before they could be sent.")
    for group in groups.values():
        line = _describe(group, public_url)
        if sum(map(len, lines)) + len(line) > _MAX_CHARS:
            break
        lines.append(line)
        left_out -= len(group)
    if left_out:
        where = f": {public_url.rstrip('/')}/alerts" if public_url else "."
        lines.append(f"And {left_out:,} more{where}")
    firing = [alert for alert in alerts if alert.state == "firing"]
    counts = ((len(firing), "firing"), (len(alerts) - len(firing), "resolved"))
    summary = ", ".join(f"{n:,} alert{'s' * (n != 1)} {state}" for n, state in counts if n)
    title, body = f"Livehub: {summary or 'alerts were missed'}", "\n".join(lines)
    if not firing:
        return Message(title, body, "success" if alerts else "warning")
    worst = firing[0].severity
    return Message(title, body, "failure" if worst == "critical" else worst)


def _shows_only_part(alert: Alert) -> bool:
    """Whether the rule or `plain_text` has left out some of a wait's reason."""
    line = " ".join(alert.message.split())
    return "reasonCut" in alert.evidence or len(plain_text(line, _MESSAGE_CHARS)) < len(line)


def _describe(group: list[Alert], public_url: str | None) -> str:
    first = with_absolute_link(group[0], public_url)
    lead = first.severity.capitalize()
    if first.state == "resolved":
        lead = f"Resolved ({first.resolution})"
    who = plain_text(first.agent or first.source, 60)
    if first.title and first.title != first.agent:
        who += f" ({plain_text(first.title, 80)})"
    line = f"{lead}, {who}: {plain_text(first.message, _MESSAGE_CHARS)}"
    if first.state == "firing" and "waitId" in first.evidence and _shows_only_part(first):
        line += " (This is cut. Read all of it in Livehub before you answer.)"
    if len(group) > 1:
        line += f" ({len(group) - 1:,} more like it)"
    return f"{line} {first.link}" if public_url and first.link else line
