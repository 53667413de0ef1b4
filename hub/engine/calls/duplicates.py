"""Tells when an integration and an OpenTelemetry instrumentation report the same request.

Both have the response's id. Some servers repeat their ids, so the two reports must also agree on
the time and the tokens. Each is paired at most once.
"""

from hub.engine.runs.index import digest_key
from hub.engine.state import LlmCall, Moment, Response, State, trim
from hub.wire.events import LlmEndPayload

# Spans come a few seconds after their calls, so only the latest responses are needed.
_MAX_IDS = 10_000
_MAX_OF_AN_ID = 8
_SLACK_MS = 1000


def was_reported(state: State, call: LlmCall, end: LlmEndPayload, moment: Moment) -> bool:
    """Whether the other side has reported this response. If not, it is remembered."""
    if not end.response_id:
        return False
    key = digest_key(end.response_id)
    start_ms, end_ms = call.start.wall or call.start.at, moment.wall or moment.at
    earlier = state.responses.pop(key, [])
    same = [
        other
        for other in earlier
        if other.from_span != end.from_span
        and other.start_ms - _SLACK_MS <= end_ms
        and start_ms <= other.end_ms + _SLACK_MS
        and (end.usage is None or end.usage.output == other.output)
    ]
    if same:
        earlier.remove(same[0])
    elif end.usage is not None:
        # A report without usage must not keep a better one from counting.
        earlier.append(Response(end.from_span, start_ms, end_ms, end.usage.output))
    if earlier:
        state.responses[key] = earlier[-_MAX_OF_AN_ID:]
        trim(state.responses, _MAX_IDS)
    return bool(same)
