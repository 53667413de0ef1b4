from hub.wire.alerts import Alert


def alert(**fields):
    usual = {"id": "a1", "kind": "tool_slow", "severity": "warning", "message": "It is slow."}
    return Alert(**{**usual, "fired_at_ms": 0, "source": "w1", "agent": "planner", **fields})
