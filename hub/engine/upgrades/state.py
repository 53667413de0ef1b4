"""Completes a state that was read from an old checkpoint, from the fields that it no longer has."""

import re
from typing import Any

from msgspec import Raw, convert, json
from msgspec.structs import replace

from hub.engine.alerts.rules.spend_exceeded import prefix_of
from hub.engine.alerts.summaries import incident_id_for, incident_of_one
from hub.engine.calls import timing
from hub.engine.control import waits
from hub.engine.policy import HOUR
from hub.engine.runs import totals
from hub.engine.runs.index import digest_key
from hub.engine.state import (
    Counters,
    Link,
    OpenIncident,
    Run,
    State,
    ToolCall,
    Totals,
    join_key,
    keepable,
)
from hub.engine.upgrades.entries import upgrade_policy
from hub.wire.commands import RESOLUTION_OF

Stored = dict[str, Any]

# A limit's `agent`, amount, window and `by`, and a spender.
_SPENDING_KEY = re.compile(
    r"(.*?)\|Options\(enabled=.*?cost_usd=(.*?), window=(\d+), by=.(.*?).\)\|(.*)", re.DOTALL
)

# By the flags `attached` and `stranded` of format 1.
_LINKS = {
    (True, False): Link.SOCKET,
    (False, False): Link.HTTP,
    (False, True): Link.DISCONNECTED,
    (True, True): Link.RECONNECTED,
}


def upgrade_state(state: State, old: Stored, parts: dict[str, Raw]) -> None:
    _read_old_names(state, old)
    _digest_plain_keys(state)
    _rekey_spending(state)
    state.policy = upgrade_policy(state.policy)
    if state.version == 1:
        _from_format_1(state, old)
    _open_incidents(state)
    for n, run in state.runs.items():
        stored = old["runs"][str(n)] if state.version == 1 else json.decode(parts[f"r{n}"])
        _upgrade_run(state, run, stored)
    for key, encoded in state.ended.items():
        run = json.decode(encoded, type=Run)
        _upgrade_run(state, run, json.decode(encoded))
        state.ended[key] = keepable(json.encode(run))
    state.ended_bytes = sum(map(len, state.ended.values()))


def _read_old_names(state: State, old: Stored) -> None:
    state.ended_aliases = old.get("retired_aliases", {})
    state.dialect_state = old.get("memos", {})
    state.counters = convert(old.get("totals", {}), Counters)
    for name, source in old.get("sources", {}).items():
        state.sources[name].unverified = source.get("unproven", False)
        state.sources[name].told_of_guard = source.get("advised", False)
    for id, firing in old.get("firing", {}).items():
        state.firing[id].group = firing.get("runner")


def _open_incidents(state: State) -> None:
    """Each alert is an incident of its own, as in history."""
    for firing in state.firing.values():
        id = incident_id_for(firing.alert)
        alert = firing.alert = replace(firing.alert, incident_id=id)
        state.incidents[id] = OpenIncident(
            incident_of_one(alert), firing={alert.id: alert.silenced}
        )


def _upgrade_run(state: State, run: Run, old: Stored) -> None:
    run.awaits_run_id = old.get("takes_next_id", False)
    for table in ("tools", "interrupted"):
        for key, call in getattr(run, table).items():
            if isinstance(call, ToolCall):
                call.duration_includes_waits = old[table][key].get("reports_waits", False)
    for call in run.tools.values():
        samples = timing.samples_of(state, run.agent, call.name)
        if samples is not None and samples.asked == call.threshold:
            call.slow_after = call.threshold
    for wait in run.waits.values():
        wait.by_socket = run.link is not Link.HTTP
        run.wait_ids[wait.id] = None
        waits.note_cut(run, wait)
        answer = state.pending_commands.get(wait.answered_by or "")
        if answer is not None:
            wait.resolution = RESOLUTION_OF[answer.action]
            wait.resolved_by = answer.by


def _digest_plain_keys(state: State) -> None:
    """These keys were kept as text, which holds run ids and labels."""
    for index, refused in enumerate(state.refused):
        if join_key(refused.source, refused.run_id or "") in state.deleted:
            state.refused[index] = replace(refused, run_id=None, excerpt=None)
    state.deleted = dict.fromkeys(map(digest_key, state.deleted))


def _rekey_spending(state: State) -> None:
    """Sums and alerts were both kept under one text, which spelt out the limit and the spender."""
    ids = {}
    for table in state.policy.rule_tables():
        given: Stored = {"agent": "*", "cost_usd": 0, "window": HOUR, "by": "agent"}
        given |= table.values
        if given["kind"] == "spend_exceeded":
            prefix = prefix_of(given["agent"], given["by"], given["window"])
            ids[prefix, given["cost_usd"]] = table.id

    def key_and_group(old: str) -> tuple[str, str]:
        parts = _SPENDING_KEY.fullmatch(old)
        if parts is None:
            return digest_key(old), digest_key(old)
        pattern, amount, window, by, spender = parts.groups()
        prefix, digest = prefix_of(pattern, by, int(window)), digest_key(spender)
        return prefix + digest, f"{ids.get((prefix, float(amount)))}|{digest}"

    spending = state.rule_state.get("spend_exceeded", {})
    if "spent" in spending:
        spent = spending["spent"]
        spending["spent"] = {key_and_group(old)[0]: steps for old, steps in spent.items()}
    for firing in state.firing.values():
        if firing.alert.kind == "spend_exceeded" and firing.group is not None:
            firing.group = key_and_group(firing.group)[1]


def _from_format_1(state: State, old: Stored) -> None:
    for n, run in state.runs.items():
        _run_from_format_1(state, run, old["runs"][str(n)])
    for failures in old.get("failures", {}).values():
        for id, run_count in failures.items():
            state.firing[id].run_count = run_count
    for name, source in old.get("sources", {}).items():
        if firing := state.firing.get(source.get("lost_alert")):
            firing.group = name
    stored = {key: json.encode(run) for key, run in old.get("retired", {}).items()}
    ended = {key: json.decode(encoded, type=Run) for key, encoded in stored.items()}
    _add_totals([*state.runs.values(), *ended.values()])
    for key, run in ended.items():
        state.ended[key] = Raw(json.encode(old["retired"][key] | {"totals": run.totals}))


def _add_totals(runs: list[Run]) -> None:
    """No count of unpriced calls was kept, so only a run with no cost at all shows any."""
    own = {}
    for run in runs:
        finished = max(0, run.llm_calls - len(run.llm))
        own[run.id] = Totals(run.cost, run.usage, run.llm_calls, run.tool_calls)
        own[run.id].unpriced = finished if run.cost is None else 0
        own[run.id].without_usage = 0 if run.usage.input or run.usage.output else finished
    summed = totals.with_descendants(own, {run.id: run.parent_id or "" for run in runs})
    for run in runs:
        run.totals = summed[run.id]


def _run_from_format_1(state: State, run: Run, old: Stored) -> None:
    run.link = _LINKS[old.get("attached", False), old.get("stranded", False)]
    for key, wait in run.waits.items():
        wait.id, wait.scope = f"~{wait.n}", key
        run.waits_by_scope[key] = [key]
    marks, loops = old.get("fingerprints", []), {}
    for slot in [slot for slot in run.alerts if slot.startswith("tool_loop:")]:
        mark = slot.partition(":")[2]
        id = run.alerts[f"tool_loop/{mark}"] = run.alerts.pop(slot)
        # It kept only as many fingerprints as the window held, and 30 is its default.
        loops[mark] = state.firing[id].alert.evidence["repeats"], max(len(marks), 30)
    run.rule_state["tool_loop"] = {"recent": marks, "window": len(marks), "loops": loops}
