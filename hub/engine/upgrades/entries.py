"""Rewrites an old record as today's JSON."""

from msgspec import Raw, json
from msgspec.structs import replace

from hub.engine.policy import Policy
from hub.ingest.masking.own_patterns import is_supported
from hub.wire.status import RefusedEvent

_TAGS = {
    "Batch": "EventBatch",
    "Joined": "SourceConnected",
    "Left": "SourceDisconnected",
    "Rollcall": "ConnectedSources",
    "Beat": "NodeHeartbeat",
    "Enlist": "RegisterTargets",
    "Forget": "DeleteRuns",
    "LogDecision": "LogPosted",
    "LogExecution": "LogPosted",
}


def upgrade_record(stored: Raw) -> bytes:
    old = json.decode(stored, type=dict[str, Raw])
    tag = json.decode(old["type"])
    new: dict[str, object] = {**old, "type": _TAGS.get(tag, tag)}
    if tag == "Batch":
        reasons = json.decode(old.get("reasons", b"[]"))
        causes = json.decode(old.get("causes", b"[]"))
        new["causes"] = [RefusedEvent(0, "", reason) for reason in reasons] + causes
        new["dialect_state"] = old.get("memos")
    elif tag == "Forget":
        new["runs"] = [(old["id"], old["source"], old["run_id"])]
    elif tag in ("LogDecision", "LogExecution"):
        kind = tag.removeprefix("Log").lower()
        meta = {"runId": old["id"]}
        new["event"] = {"type": f"posted_{kind}", "meta": meta, "payload": old[kind]}
    elif tag == "Configure":
        new["policy"] = upgrade_policy(json.decode(old["policy"], type=Policy))
    return json.encode(new)


def upgrade_policy(policy: Policy) -> Policy:
    """Drop the patterns that only Python's own engine took."""
    return replace(policy, redact_pattern=tuple(filter(is_supported, policy.redact_pattern)))
