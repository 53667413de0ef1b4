"""A viewer's copy of live state: the reference for how snapshots and deltas apply."""

from hub.parsing.decode import Json
from hub.wire.live import LIVE_STATUSES, partial_tail

_BOUNDARY_LISTS = ("llm", "tools", "turns")


class Mirror:
    """Feed it the frames of `/ws/live`, and `runs` and `alerts` equal those of `/api/live`."""

    def __init__(self) -> None:
        self.runs: dict[str, Json] = {}
        self.alerts: dict[str, Json] = {}
        self.incidents: dict[str, Json] = {}
        self.blocks: list[Json] = []

    def apply(self, frame: Json) -> list[Json]:
        """Apply one frame, and return the runs that it took out of live state."""
        self.blocks = frame.get("blocks", self.blocks)
        if frame["type"] == "snapshot":
            self.runs = {run["id"]: run for run in frame["runs"]}
            self.alerts = {alert["id"]: alert for alert in frame["alerts"]}
            self.incidents = {incident["id"]: incident for incident in frame.get("incidents", ())}
        elif frame["type"] == "delta":
            return self._apply_delta(frame)
        return []

    def _apply_delta(self, delta: Json) -> list[Json]:
        gone = []
        for patch in delta["runs"]:
            run = self.runs.setdefault(patch["id"], {name: [] for name in _BOUNDARY_LISTS})
            _patch_run(run, patch)
            if run["status"] not in LIVE_STATUSES:
                gone.append(self.runs.pop(patch["id"]))
        for run_id, n, partial, thinking, tokens in delta["text"]:
            run = self.runs[run_id]
            call = next(call for call in run["llm"] if call["n"] == n)
            call["partial"] = partial_tail(call["partial"] + partial)
            call["thinking"] = partial_tail(call["thinking"] + thinking)
            call["tokens"] = tokens
            run["partial"] = run["llm"][-1]["partial"]
        _keep_firing(self.alerts, delta["alerts"])
        _keep_firing(self.incidents, delta.get("incidents", []))
        return gone


def _keep_firing(firing: dict[str, Json], changed: list[Json]) -> None:
    for item in changed:
        if item["state"] == "firing":
            firing[item["id"]] = item
        else:
            firing.pop(item["id"], None)


def _patch_run(run: Json, patch: Json) -> None:
    closed = set(patch.get("closed", ()))
    for name in _BOUNDARY_LISTS:
        by_n = {boundary["n"]: boundary for boundary in run[name]}
        for boundary in patch.get(name, ()):
            by_n[boundary["n"]] = by_n.get(boundary["n"], {}) | boundary
        run[name] = [by_n[n] for n in sorted(by_n.keys() - closed)]
    run.update((k, v) for k, v in patch.items() if k != "closed" and k not in _BOUNDARY_LISTS)
    names = [tool["toolName"] for tool in run["tools"] if tool["state"] == "executing"]
    run.update(
        llmInFlight=bool(run["llm"]),
        partial=run["llm"][-1]["partial"] if run["llm"] else "",
        toolExecuting=bool(names),
        toolNames=names,
        inTurn=bool(run["turns"]),
        turnIndex=run["turns"][-1]["turnIndex"] if run["turns"] else -1,
    )
