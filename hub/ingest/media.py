"""Takes binary content out of events, so that it reaches history without entering live state."""

from typing import Any

import msgspec

from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import Redactor
from hub.parsing import media
from hub.wire import events

# Bytes by their id.
MediaFiles = dict[str, bytes]
_MAX_DEPTH = 32


def clean_and_take_media(event: events.Event, cleaner: Cleaner, small: bool = False) -> MediaFiles:
    """Clean an event, with a part in place of each piece of media. Returns those to be kept."""
    files: MediaFiles = {}
    if type(event) is events.ToolEnd:
        event.payload.result = _replace(event.payload.result, files, _MAX_DEPTH)
    elif type(event) is events.LlmStart:
        event.payload.input = _replace(event.payload.input, files, _MAX_DEPTH)
    # Someone who approves a call must see its arguments as they are.
    elif type(event) is events.ToolStart and not (event.payload.pending or event.payload.guarded):
        event.payload.args = _replace(event.payload.args, files, _MAX_DEPTH)
    cleaner.event(event, small)
    if not files:
        return files
    # A part under a name such as `private_key` is masked by now, and its bytes must not be logged.
    unmasked = media.ids_in(msgspec.json.encode(event))
    return {
        id: data
        for id, data in files.items()
        if id in unmasked and _is_safe(data, cleaner.redactor)
    }


def _is_safe(data: bytes, redactor: Redactor) -> bool:
    """A file cannot be masked, so one that may be text is not kept if it shows a credential."""
    if media.sniff(data):
        return True
    text = data.decode("latin-1")
    return redactor.text(text) == text


def _replace(value: Any, files: MediaFiles, depth: int) -> Any:
    """Containers are copied only where they change, since a dialect may still hold them."""
    kind = type(value)
    if kind is str:
        found = media.from_data_url(value) if value.startswith("data:") else None
        if found is None:
            return value
    elif kind is dict:
        found = None if media.TELLING_KEYS.isdisjoint(value) else media.from_part(value)
    elif kind is list:
        found = None
    else:
        return value
    if found is not None:
        value, kind = found.part, dict
        if found.data is not None:
            files[value["id"]] = found.data
    if not depth:
        return value
    result = value
    for key, item in value.items() if kind is dict else enumerate(value):
        if type(item) is int or (type(item) is str and "data:" not in item):
            continue
        new = _replace(item, files, depth - 1)
        if new is not item:
            result = value.copy() if result is value else result
            result[key] = new
    return result
