"""Turns news of any number of incidents into one short chat message.

Text from agents cannot mention people, format the message or make a link. An incident is shown by
its own severity and message, so a new kind needs nothing here.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from hub.outputs.notify.transport import Notification, with_absolute_link
from hub.parsing.units import clip, counted
from hub.wire.alerts import SEVERITIES, Alert, Incident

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


def compose(items: Sequence[Notification], public_url: str | None, title: str) -> Message:
    # An incident that began and ended since the last message is told once, as ended.
    latest = {
        item.incident.id: (item.incident, item.alert)
        for item in items
        if item.incident and item.alert
    }
    news = sorted(latest.values(), key=lambda pair: _urgency(pair[0]), reverse=True)
    lines, left_out = [], len(news)
    if any(item.alert is None for item in items):
        lines.append("Some earlier alerts expired before they could be sent.")
    for incident, alert in news:
        line = _describe(with_absolute_link(incident, public_url), alert)
        if sum(map(len, lines)) + len(line) > _MAX_CHARS:
            break
        lines.append(line)
        left_out -= 1
    if left_out:
        where = f": {public_url.rstrip('/')}/alerts" if public_url else "."
        lines.append(f"And {left_out:,} more{where}")
    firing = [incident for incident, _ in news if incident.state == "firing"]
    noun = "incident" if any(incident.alerts > 1 for incident, _ in news) else "alert"
    counts = ((len(firing), "firing"), (len(news) - len(firing), "resolved"))
    summary = ", ".join(f"{counted(n, noun)} {state}" for n, state in counts if n)
    title, body = f"{title}: {summary or 'alerts were missed'}", "\n".join(lines)
    if not firing:
        return Message(title, body, "success" if news else "warning")
    worst = firing[0].severity
    return Message(title, body, "failure" if worst == "critical" else worst)


def _urgency(incident: Incident) -> tuple[bool, int]:
    return incident.state == "firing", SEVERITIES.index(incident.severity)


def _shows_only_part(alert: Alert) -> bool:
    """Whether the rule or `plain_text` has left out some of a wait's reason."""
    line = " ".join(alert.message.split())
    return "reasonCut" in alert.evidence or len(plain_text(line, _MESSAGE_CHARS)) < len(line)


def _describe(incident: Incident, alert: Alert) -> str:
    lead = incident.severity.capitalize()
    if incident.state == "resolved":
        lead = f"Resolved ({plain_text(incident.resolution or '', 100)})"
    if incident.alerts > 1:
        # Room for the longest title, so that the figures after it are never cut.
        line = f"{lead}: {plain_text(incident.message, 2 * _MESSAGE_CHARS)}"
    else:
        line = f"{lead}, {_describe_alert(alert)}"
    link = incident.link or ""
    return f"{line} {link}" if "://" in link else line


def _describe_alert(alert: Alert) -> str:
    who = plain_text(alert.agent or alert.source, 60)
    if alert.title and alert.title != alert.agent:
        who += f" ({plain_text(alert.title, 80)})"
    line = f"{who}: {plain_text(alert.message, _MESSAGE_CHARS)}"
    if alert.state == "firing" and "waitId" in alert.evidence and _shows_only_part(alert):
        line += " (This is cut. Read all of it in Livehub before you answer.)"
    return line
