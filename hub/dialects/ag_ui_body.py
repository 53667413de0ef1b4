"""AG-UI's events as they come: JSON, JSON Lines or server-sent events."""

import re
from typing import Any

from hub.wire.decode import read_values, to_utf8

_SSE_FIELD = re.compile(rb"\s{0,64}(?:data|event|id|retry)?:")
_LINE_END = re.compile(rb"\r\n|\r|\n")


def read_events(data: bytes) -> list[Any]:
    """The values in a frame or a body, with `Unreadable` for broken ones."""
    data = to_utf8(data)
    if not _SSE_FIELD.match(data):
        return read_values(data)
    values: list[Any] = []
    lines: list[bytes] = []
    for line in [*_LINE_END.split(data), b""]:
        if line.startswith(b"data:"):
            lines.append(line[5:])
        elif lines and not line.strip():
            text, lines = b"\n".join(lines).strip(), []
            values += read_values(text) if text != b"[DONE]" else []
    return values


def whole_messages(data: bytearray, new: int) -> int:
    """How much of an unfinished event stream is whole messages, after `new` more bytes came."""
    if not _SSE_FIELD.match(data):
        return 0
    start = max(0, len(data) - new - 3)
    found = ((data.rfind(end, start), len(end)) for end in (b"\n\n", b"\r\n\r\n"))
    return max((at + length for at, length in found if at >= 0), default=0)
