"""What the tests of the other runtimes share."""

import json
from pathlib import Path

import httpx2
from hypothesis import strategies as st

from hub.ingest.clean import Cleaner
from hub.ingest.frame import translate_each
from hub.ingest.masking.redact import Redactor
from hub.wire.frames import Limits

ROOT = Path(__file__).parents[3]
RECORDINGS = ROOT / "tests" / "data" / "recordings"

any_text = st.text(max_size=8) | st.sampled_from(["\ud83d", "a\udc00", "\x00", "{", '{"a": NaN}'])
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just(10**400) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=4,
)

# One client, because making one loads the system's certificates.
_http = httpx2.Client(
    trust_env=False, timeout=60, limits=httpx2.Limits(max_keepalive_connections=0)
)


def post(hub, path, content, headers=None, **params):
    return _http.post(hub.url + path, content=content, headers=headers, params=params or None)


def runs(hub, **filters):
    """Each matching run in full, oldest first."""
    found = hub.get("/api/runs", **filters)["runs"]
    return [hub.get(f"/api/runs/{run['id']}") for run in reversed(found)]


def live(hub, **filters):
    return hub.get("/api/live", **filters)["runs"]


def tools(run):
    return [(call["toolName"], call["outcome"]) for call in run["calls"] if call["kind"] == "tool"]


def body_of(*spans):
    """An OTLP request in JSON."""
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def model_calls(run):
    return [call for call in run["calls"] if call["kind"] == "llm"]


def refusals_of(events):
    """Why the hub would refuse any of these native events."""
    return [refusal.reason for refusal in parse(events, lambda event: [event]).refusals]


def parse(values, translate):
    return translate_each(values, translate, Cleaner(Limits(), Redactor()))
