"""Takes binary content out of events, so that it reaches history without entering live state."""

from typing import Any

from hub.ingest.masking.redact import Redactor
from hub.parsing import media
from hub.wire import events

# Bytes by their id.
MediaFiles = dict[str, bytes]
_MAY_HOLD_MEDIA = frozenset({events.ToolStart, events.ToolEnd, events.LlmStart})
_MAX_DEPTH = 32


def take_all_media(given: list[events.Event], redactor: Redactor) -> dict[int, MediaFiles]:
    """What `take_media` finds, by the event's place."""
    found = {}
    for place, event in enumerate(given):
        if type(event) in _MAY_HOLD_MEDIA:
            files = take_media(event, redactor)
            if files:
                found[place] = files
    return found


def take_media(event: events.Event, redactor: Redactor) -> MediaFiles:
    """Put a media part in place of each piece of binary content, and return those to be kept."""
    files: MediaFiles = {}
    if type(event) is events.ToolEnd:
        event.payload.result = _replace(event.payload.result, files, _MAX_DEPTH)
    elif type(event) is events.LlmStart:
        event.payload.input = _replace(event.payload.input, files, _MAX_DEPTH)
    # Someone who approves a call must see its arguments as they are.
    elif type(event) is events.ToolStart and not (event.payload.pending or event.payload.guarded):
        event.payload.args = _replace(event.payload.args, files, _MAX_DEPTH)
    return files and {id: data for id, data in files.items() if _is_safe(data, redactor)}


def _is_safe(data: bytes, redactor: Redactor) -> bool:
    """A file cannot be masked, so one that may be text is not kept if it shows a credential."""
    if media.sniff(data):
        return True
    text = data.decode("latin-1")
    return redactor.text(text) == text


def _replace(value: Any, files: MediaFiles, depth: int) -> Any:
    """Containers are copied only where they change, since a dialect may still hold them."""
    kind, found = type(value), None
    if kind is str and value.startswith("data:"):
        found = media.from_data_url(value)
    elif kind is dict and not media.TELLING_KEYS.isdisjoint(value):
        found = media.from_part(value)
    if found is not None:
        value, kind = found.part, dict
        if found.data is not None:
            files[value["id"]] = found.data
    if not depth or (kind is not dict and kind is not list):
        return value
    result = value
    for key, item in value.items() if kind is dict else enumerate(value):
        new = item if type(item) is int else _replace(item, files, depth - 1)
        if new is not item:
            result = value.copy() if result is value else result
            result[key] = new
    return result
