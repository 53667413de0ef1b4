"""Real inputs for each dialect, and ways to spoil them that byte flipping would seldom find."""

import json

from hub.wire.events import NATIVE_TYPES
from tests.ingest import pipeline
from tests.support import DATA, event

ODD = [
    *(None, True, False, 0, -1, 1.5, -0.0, 2**48, 2**53 + 1, 2**64, 10**400, 1e308, 1e-320),
    *(
        float("nan"),
        float("inf"),
        "",
        "*",
        "r1",
        "c1",
        "\0",
        "\ud83d",
        "\ude00",
        "a\ud83d",
        "\u2028",
    ),
    *("é" * 600, "Bearer abc12345", "{", [], {}, [None], {"\ud800": "\udc00"}, {"password": 1}),
    *(json.loads("[" * 200 + "]" * 200), list(range(300)), *NATIVE_TYPES),
]
KEYS = """agent sessionId parentRunId parentToolCallId parentSource resumesRunId concurrent branch
    runtimeStageId wallClockMs labels source recordedAtMs status usage costUsd durationMs error
    slowAfterMs notDispatched count thinking turnIndex decisionId toolCallId""".split()  # noqa: SIM905

_PAYLOAD = {
    "toolCallId": "c1",
    "toolName": "search",
    "args": {"q": [1]},
    "content": "text",
    "costUsd": 0.5,
    "usage": {"input": 9, "cacheRead": 2},
    "decisionId": "d1",
    "task": "t",
    "decisionType": "rollback",
    "reasoning": "r",
    "alternatives": [{"option": "o"}],
    "outcome": "success",
}
_ENDINGS = ["run_end", "error.fatal"]
_EVERY_TYPE = [event(name, **_PAYLOAD) for name in sorted(NATIVE_TYPES, key=_ENDINGS.__contains__)]
_HOOK = {"session_id": "s", "cwd": "/a", "tool_name": "Bash", "tool_input": {}, "tool_use_id": "t"}
_HOOKS = """SessionStart UserPromptSubmit PreToolUse PermissionRequest Notification SubagentStart
    SubagentStop PostToolUse PostToolUseFailure Stop SessionEnd""".split()  # noqa: SIM905
_SPAN = {
    "traceId": "ab" * 16,
    "spanId": "cd" * 8,
    "name": "execute_tool",
    "startTimeUnixNano": "1798187879720000000",
    "endTimeUnixNano": "1798187879920000000",
    "status": {"code": 2, "message": "failed"},
    "attributes": [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "execute_tool"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "9"}},
    ],
}


def _lines(values):
    return "\n".join(map(json.dumps, values)).encode()


def _recorded(pattern):
    return [path.read_bytes() for path in sorted(DATA.glob(pattern))]


def _streams_only(recording):
    wanted = (b".stream.", b".turn_", b".pause.", b".error.")
    return b"\n".join(
        [line for line in recording.split(b"\n") if any(w in line for w in wanted)][:20]
    )


SAMPLES = {
    pipeline.native: [
        _lines(_EVERY_TYPE),
        _lines([{"epoch": "e", "seq": 1, "sentAtMs": 5, "events": _EVERY_TYPE}]),
        *_recorded("inputs/*.jsonl"),
        *map(_streams_only, _recorded("recordings/agentfootprint/[pt]*.jsonl")),
    ],
    pipeline.claude_code_hooks: [_lines({**_HOOK, "hook_event_name": name} for name in _HOOKS)],
    pipeline.ag_ui_events: _recorded("recordings/ag-ui/*"),
    pipeline.otlp_export: [
        _lines([{"resourceSpans": [{"scopeSpans": [{"spans": [_SPAN]}]}]}]),
        *_recorded("recordings/otlp/*.pb"),
    ],
}


def spoil(data, random):
    """The same lines with one moved, or with one value inside them replaced or added."""
    lines = data.split(b"\n")
    at = random.randrange(len(lines))
    if random.random() < 0.2:
        lines.insert(random.randrange(len(lines)), lines[at])
        return b"\n".join(lines)
    try:
        value = json.loads(lines[at])
        lines[at] = json.dumps(_spoil_value(value, random)).encode()
    except (ValueError, RecursionError):
        position = random.randrange(len(data) + 1)
        return data[:position] + bytes([random.randrange(256)]) + data[position + 1 :]
    return b"\n".join(lines)


def _spoil_value(value, random):
    if not isinstance(value, dict | list) or not value or random.random() < 0.05:
        return random.choice(ODD)
    if isinstance(value, list):
        at = random.randrange(len(value))
        value[at] = _spoil_value(value[at], random)
    else:
        key = random.choice(list(value) if random.random() < 0.75 else KEYS)
        value[key] = _spoil_value(value.get(key), random)
    return value
