"""Draws live state as lines of text, for `livehub top`. It does no I/O."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.text import Text

from hub.cli.display.blocks import covers, some_of
from hub.cli.display.mirror import Mirror
from hub.cli.display.terminal import cost, duration, one_line, state
from hub.parsing.decode import Json
from hub.parsing.units import counted
from hub.wire.alerts import SEVERITIES
from hub.wire.live import LIVE_STATUSES

_LINGER_MS = 8_000
_MAX_LINGERING = 20
_BAR_CELLS = 8
_STATUS_CELLS = len("interrupted")


@dataclass
class Screen:
    url: str
    mirror: Mirror = field(default_factory=Mirror)
    # Runs that have just ended, and when, by the hub's clock.
    ended: list[tuple[int, Json]] = field(default_factory=list)
    connected: bool = False
    demo: bool = False
    problem: str | None = None
    first_row: int = 0
    # The hub's time in its latest frame, and our own when that came.
    _heard: tuple[float, float] = (0, 0)

    @property
    def now_ms(self) -> float:
        """The hub's time. It stands still while the hub is away."""
        at_ms, heard_at = self._heard
        return at_ms + (time.monotonic() - heard_at) * 1000 if self.connected else at_ms

    def apply(self, frame: Json) -> None:
        if frame.get("type") not in ("snapshot", "delta", "heartbeat"):
            return
        self._heard = (frame["atMs"], time.monotonic())
        gone = [(frame["atMs"], run) for run in self.mirror.apply(frame)]
        self.ended = (self.ended + gone)[-_MAX_LINGERING:]
        self.demo = frame.get("demo", self.demo)
        self.problem = frame.get("problem", self.problem)
        self.connected = True

    def draw(self, now_ms: float, width: int, height: int | None = None) -> list[Text]:
        """Without a height, every run is drawn."""
        lines = [self._title(), *self._trouble(), Text()]
        lines += self._blocks(None if height is None else max(1, height // 6))
        lines += self._needs_you(None if height is None else max(1, height // 3 - 1))
        rows = list(self._tree(now_ms))
        room = len(rows) if height is None else max(1, height - len(lines) - 2)
        self.first_row = max(0, min(self.first_row, len(rows) - room))
        shown = rows[self.first_row : self.first_row + room]
        lines += _table(shown, self._slow_calls(), now_ms, width)
        if height is not None:
            place = f"{self.first_row + 1}-{self.first_row + len(shown)} of {len(rows):,}   "
            lines = (lines + [Text()] * height)[: height - 1]
            lines.append(Text(f"{place if len(rows) > room else ''}j/k scroll   q quit", "dim"))
        for line in lines:
            line.truncate(width, overflow="ellipsis")
        if not self.connected:
            for line in lines[2:]:
                line.stylize("dim")
        return lines

    def _title(self) -> Text:
        counts = Counter(run["status"] for run in self.mirror.runs.values())
        title = Text.assemble(("Livehub", "bold"), (" (simulated)" if self.demo else "", "dim"))
        for status in ("running", "waiting", "idle"):
            title.append(
                f"  {counts[status]:,} {status}", state(status).style if counts[status] else "dim"
            )
        firing = len(self.mirror.alerts)
        title.append(f"  {counted(firing, 'alert')}", "red" if firing else "dim")
        if 0 < len(self.mirror.incidents) < firing:
            title.append(f" in {counted(len(self.mirror.incidents), 'incident')}", "red")
        return title.append(f"  {one_line(self.url)}", "dim")

    def _trouble(self) -> list[Text]:
        if not self.connected:
            return [Text("Lost the hub; reconnecting. What is below is out of date.", "bold red")]
        return [Text(one_line(self.problem), "bold red")] if self.problem else []

    def _blocks(self, room: int | None) -> list[Text]:
        blocks = self.mirror.blocks
        if not blocks:
            return []
        shown = blocks[:room]
        more = f" ({len(shown)} of {len(blocks):,})" if len(shown) < len(blocks) else ""
        return [Text(f"BLOCKS{more}", "dim"), *map(_block_line, shown), Text()]

    def _needs_you(self, room: int | None) -> list[Text]:
        firing = self.mirror.alerts.values()
        alerts = [a for a in firing if not a["silenced"] and not a["acknowledgedAtMs"]]
        alerts.sort(key=lambda a: (-SEVERITIES.index(a["severity"]), a["firedAtMs"]))
        needs = list(dict(map(self._need, alerts)).values())
        about_waits = ("input_needed", "answer_ready", "answer_stuck")
        asked = {a["run"] for a in firing if a["kind"] in about_waits}
        needs += [
            (_status(run), run["agent"], _waiting_for(run))
            for run in self.mirror.runs.values()
            if run["status"] == "waiting" and run["id"] not in asked
        ]
        if not needs:
            return []
        shown = needs[:room]
        more = f" ({len(shown)} of {len(needs):,})" if len(shown) < len(needs) else ""
        who_cells = min(24, max(cell_len(who) for _, who, _ in shown))
        lines = [
            _row(state(word), _fit(who, who_cells), Text(one_line(why, 400)))
            for word, who, why in shown
        ]
        return [Text(f"NEEDS YOU{more}", "dim"), *lines, Text()]

    def _need(self, alert: Json) -> tuple[str, tuple[str, str, str]]:
        """A key, and an alert's row. The alerts of an incident share both."""
        incident = self.mirror.incidents.get(alert.get("incidentId", ""))
        if incident is None or incident["alerts"] == 1:
            who = alert["agent"] or alert["source"]
            return alert["id"], (alert["severity"], who, alert["message"])
        agents = incident["agents"]
        who = agents[0] if len(agents) == 1 else counted(len(agents), "agent")
        return incident["id"], (incident["severity"], who, incident["message"])

    def _slow_calls(self) -> set[tuple[str, int]]:
        return {(alert["run"], alert["call"]) for alert in self.mirror.alerts.values()}

    def _tree(self, now_ms: float) -> Iterator[tuple[int, Json]]:
        """Runs and their depth: oldest first, so that rows stay put; children under parents."""
        runs = self.mirror.runs
        children: defaultdict[str | None, list[Json]] = defaultdict(list)
        for run in sorted(runs.values(), key=lambda run: run["startedAtMs"])[::-1]:
            children[run["parentId"] if run["parentId"] in runs else None].append(run)
        # Runs that name each other as parents have no root, so whatever is left is drawn too.
        while children:
            roots = children.pop(None if None in children else next(iter(children)))
            stack = [(0, run) for run in roots]
            while stack:
                depth, run = stack.pop()
                yield depth, run
                stack += [(depth + 1, child) for child in children.pop(run["id"], ())]
        for at_ms, run in reversed(self.ended):
            if now_ms - at_ms < _LINGER_MS and run["id"] not in runs:
                yield 0, run


def _table(
    rows: list[tuple[int, Json]], troubled: set[tuple[str, int]], now_ms: float, width: int
) -> list[Text]:
    if not rows:
        return [Text("No live runs.", "dim")]
    agent_cells = max(12, min(22, width // 5))
    wide = width >= 110
    costs = [cost(run["totalCostUsd"], run["unpricedCalls"]) for _, run in rows]
    cost_cells = max(8, *map(len, costs))

    def line(status: Text, agent: str, model: str, age: str, price: str, doing: Text) -> Text:
        cells = [_fit(Text(agent), agent_cells)]
        cells += [_fit(model, 18), Text(price.rjust(cost_cells))] if wide else []
        return _row(status, *cells, Text(f"{age:>6}"), doing)

    header = line(Text("STATUS"), "AGENT", "MODEL", "AGE", "COST", Text("NOW"))
    room = max(10, width - header.cell_len + len("NOW"))
    header.stylize("dim")
    lines = [header]
    for (depth, run), price in zip(rows, costs, strict=True):
        indent = "  " * min(depth - 1, 3) + "└ " if depth else ""
        pending = _pending(run)
        row = line(
            state(_status(run)),
            indent + one_line(run["agent"], 100),
            run["model"] or "-",
            duration(max(0, (run["endedAtMs"] or now_ms) - run["startedAtMs"])),
            price,
            pending + _doing(run, troubled, now_ms, max(10, room - pending.cell_len)),
        )
        if run["status"] not in ("running", "waiting"):
            row.stylize("dim")
        lines.append(row)
    return lines


def _status(run: Json) -> str:
    status: str = run["status"]
    if status in LIVE_STATUSES and any(c["action"] == "cancel" for c in run["pendingCommands"]):
        return "stopping"
    paused = status == "waiting" and all(wait.get("pause") for wait in run["waits"])
    return "paused" if paused else status


def _waiting_for(run: Json) -> str:
    """Its oldest wait. The run's id comes first if a command could end it."""
    wait, *others = run["waits"]
    names = {tool["toolCallId"]: tool["toolName"] for tool in run["tools"]}
    approval = wait["ask"] == "approval" and names.get(wait["toolCallId"])
    text = wait["reason"] or (f"Approve {approval}?" if approval else "Waiting for a person")
    text += f" ({' / '.join(wait['options'])})" if wait["options"] else ""
    text += f" (and {len(others):,} more)" if others else ""
    return f"{run['id']}: {text}" if run["controls"] else str(text)


def _pending(run: Json) -> Text:
    commands = run["pendingCommands"] if run["status"] in LIVE_STATUSES else ()
    sent = dict.fromkeys(f"{command['action']} from {command['by']}" for command in commands)
    return Text.assemble(
        (f"[pending: {one_line(', '.join(sent), 60)}] " if sent else "", "magenta")
    )


def _doing(run: Json, troubled: set[tuple[str, int]], now_ms: float, room: int) -> Text:
    if run["status"] == "waiting":
        return Text(one_line(_waiting_for(run), room), "yellow")
    if run["status"] != "running":
        why = run["error"] or run["endReason"] or run["outcome"] or run["output"] or ""
        return Text(one_line(why, room))
    if tools := run["tools"]:
        parts = [_tool(tool, (run["id"], tool["n"]) in troubled, now_ms) for tool in tools[:8]]
        count = Text(f"{len(tools)} tools: " if len(tools) > 1 else "", "dim")
        return count + Text("  ").join(parts)
    if run["llm"]:
        call = run["llm"][-1]
        text = one_line((call["partial"] or call["thinking"])[-4 * room :])
        return Text(_tail(text, room - 1) + "▍", "" if call["partial"] else "dim italic")
    return Text(one_line(run["prompt"] or "", room), "dim")


def _tool(tool: Json, alerting: bool, now_ms: float) -> Text:
    ran_ms = max(0, (tool["waitingSinceMs"] or now_ms) - tool["startedAtMs"] - tool["waitedMs"])
    text = Text(
        f"{one_line(tool['toolName'], 40)} {duration(ran_ms)}", "yellow" if alerting else "cyan"
    )
    if threshold_ms := tool["thresholdMs"]:
        filled = min(_BAR_CELLS, int(_BAR_CELLS * ran_ms / threshold_ms))
        text.append(" " + "█" * filled).append("░" * (_BAR_CELLS - filled), "dim")
        text.append(" slow" if ran_ms >= threshold_ms else "")
    return text


def _tail(text: str, cells: int) -> str:
    if cell_len(text) <= cells:
        return text
    text = text[-cells:]
    while cell_len(text) >= cells:
        text = text[1:]
    return "…" + text


def _row(status: Text, *cells: Text) -> Text:
    return Text("  ").join([_fit(status, _STATUS_CELLS), *cells])


def _fit(value: str | Text, cells: int) -> Text:
    text = value if isinstance(value, Text) else Text(one_line(value, cells + 1))
    text.truncate(cells, overflow="ellipsis", pad=True)
    return text


def _block_line(block: Json) -> Text:
    effect = "needs approval" if block["effect"] == "ask" else "denied"
    line = Text(one_line(f"{effect}: {covers(block['matchers'])}", 200), "bold red")
    line.append(f"  by {one_line(block['by'])}", "not bold default")
    if block["notEnforcing"]:
        sources = some_of(block["notEnforcedBy"], block["notEnforcing"])
        line.append(f"  not enforced by {one_line(sources)}", "not bold yellow")
    return line.append(f"  {one_line(block['comment'], 200)}", "not bold dim default")
