"""Encodes a model call's tokens."""

import json

from hub.client._encoding.events import Json, to_json


def token_templates(meta: Json) -> tuple[bytes, bytes]:
    """A model call's token and thinking token, each with `%b` in place of its text."""
    needed = {
        key: meta[key] for key in ("runId", "runtimeStageId", "concurrent", "branch") if key in meta
    }
    start = b'{"type":"token","meta":' + to_json(needed).replace(b"%", b"%%") + b',"payload":{'
    return start + b'"content":%b}}', start + b'"thinking":true,"content":%b}}'


def encode_half_characters(text: str) -> bytes:
    """The hub joins a character that is split over two tokens. Only escapes can carry a half."""
    return json.dumps(text).encode()
