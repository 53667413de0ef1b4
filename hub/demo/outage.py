"""When the demo's one unreliable model is down, and what it answers then."""

import random

from hub.demo.script import Model

UNRELIABLE = Model("gpt-4o", "openai")
_STARTS_MS = 6_000
_LASTS_MS = 90_000
_EVERY_MS = 600_000


def failure(model: str, now_ms: float) -> str | None:
    """The error of a call that starts now, if it fails. No two are the same text, as in life."""
    if model != UNRELIABLE.name or (now_ms - _STARTS_MS) % _EVERY_MS >= _LASTS_MS:
        return None
    return f"503 Service Unavailable\nRequest ID: req_{random.Random(now_ms).getrandbits(48):012x}"
