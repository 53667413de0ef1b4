"""A scratch engine that folds stored events again, to learn what one kind of rule would raise.

It runs the fold's own handlers, timers and rules, so its alerts are those of a live hub. It leaves
out what history has already settled: which run an event belongs to, and when a run ends. No rule's
action is taken, since history cannot say what would have followed.
"""

import msgspec
from msgspec.structs import replace

from hub.engine.alerts.rules import KINDS
from hub.engine.alerts.rules.base import Rule
from hub.engine.alerts.rules.dispatch import RuleSet
from hub.engine.calls import boundaries, quick, streaming, timing
from hub.engine.calls.handlers import HANDLERS
from hub.engine.engine import Engine
from hub.engine.policy import Policy, RuleTable
from hub.engine.records import ENTRY_VERSION, Rate, Tick
from hub.engine.runs import lifecycle
from hub.engine.runs.index import runner_of
from hub.engine.state import Link, Moment, Run, State, ToolCall, join_key, trim
from hub.wire import events
from hub.wire.base import MAX_NUMBER
from hub.wire.decisions import Timing
from hub.wire.live import RunSummary

_MAX_RUNS_NAMED = 20
# No rule looks at these, and a command's result has no command here.
_SKIPPED = (events.CommandResult, events.Decision, events.Outcome, events.ToolProgress)
_HANDLERS = {kind: handler for kind, handler in HANDLERS.items() if kind not in _SKIPPED}
# `tool_slow` gives calls their thresholds, and `run_failed` notices when a tool works again.
_DEPENDS_ON = {"tool_unusual": "tool_slow", "error_rate": "run_failed"}
_BLIND_TO_CONTENT = ("tool_slow", "tool_unusual", "budget_exceeded", "spend_exceeded", "error_rate")
_ENDS = (events.RunEnd, events.Fatal)


class Setup(msgspec.Struct):
    """All that a replay takes from the live hub."""

    kind: str
    since: int
    until: int
    policy: Policy
    tables: list[RuleTable]
    list_prices: dict[str, list[Rate]]
    # Each agent and tool whose timing was imported.
    timings: list[tuple[str, str, Timing]]

    @classmethod
    def of(
        cls, state: State, kind: str, tables: list[RuleTable], since: int, until: int
    ) -> "Setup":
        samples = state.samples.values()
        timings = [(one.agent, one.tool, one.imported) for one in samples if one.imported]
        return cls(kind, since, until, state.policy, tables, dict(state.list_prices), timings)


class Replay:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._engine = setup, Engine()
        self._state, self._ctx = self._engine.state, self._engine.context
        self.fired = 0
        self._runs: dict[str, None] = {}
        self._counted: set[str] = set()
        state, ctx = self._state, self._ctx
        state.entry_version, state.list_prices = ENTRY_VERSION, setup.list_prices
        for agent, tool, imported in setup.timings:
            timing.import_timing(state, agent, {tool: imported})
        for table in setup.tables:
            state.added_rules[table.id] = replace(table, values=table.values | {"action": None})
        ctx.set_policy(_without_limits(setup.policy))
        kinds = setup.kind, _DEPENDS_ON.get(setup.kind)
        needed = [rule for kind, rule in KINDS.items() if kind in kinds]
        ctx.rules = RuleSet([ctx.rules.get(rule) for rule in needed], state, ctx.timers)
        # These only save time.
        self._learns = "tool_slow" in kinds
        timing_calls = [rule for rule in needed if rule.call_deadline is not Rule.call_deadline]
        self._times_calls = [ctx.rules.get(rule) for rule in timing_calls]
        self._reads_content = setup.kind not in _BLIND_TO_CONTENT
        self._times_runs = KINDS[setup.kind].run_deadline is not Rule.run_deadline

    @property
    def runs(self) -> list[str]:
        """The latest runs that alerts were about, newest first."""
        return list(reversed(self._runs))[:_MAX_RUNS_NAMED]

    def longest_window(self) -> int:
        """How far back, in milliseconds, the rule may add things up."""
        rule = self._ctx.rules.get(KINDS[self._setup.kind])
        every = [rule.defaults, *map(rule.options_of, rule.tables)]
        return max(getattr(options, "window", 0) for options in every)

    def admit(self, n: int, stored: RunSummary, *, imported: bool) -> Run:
        """Start a run. It is named by the hub's id, since producers may use their own again."""
        at = stored.started_at_ms
        self.advance(at)
        runner = runner_of(stored.source, stored.agent, stored.session_id)
        run = Run(
            n, stored.id, "", stored.id, stored.agent, runner, stored.source, at, Moment(at, 0), at
        )
        run.link, run.labels, run.imported = Link.SOCKET, stored.labels, imported
        if stored.parent_id is not None:
            run.parent_id, run.parent_key = stored.parent_id, join_key("", stored.parent_id)
        self._state.run_count = max(self._state.run_count, n)
        self._ctx.runs.add(run)
        return run

    def advance(self, to: int) -> None:
        """Let time pass, and fire the timers on the way."""
        state, timers = self._state, self._ctx.timers
        due = timers.next_deadline()
        while due is not None and due <= to:
            state.now = max(state.now, due)
            self._engine.apply(Tick())
            due = timers.next_deadline()
        if to > state.now:
            state.now = to

    def apply(self, run: Run, at: int, event: events.Event) -> None:
        ctx, kind = self._ctx, type(event)
        if at > self._state.now:
            self.advance(at)
        if run.status == "lost":
            lifecycle.note_event(ctx, run, Link.SOCKET)
        run.last_seen = self._state.now
        if type(event) is events.Token:
            self._add_tokens(run, at, event)
            return
        if type(event) is events.RunStart and event.payload.reopened and run.end is not None:
            ctx.runs.remember(run)
            lifecycle.reopen(ctx, run, Link.SOCKET)
        elif type(event) is events.ToolStart and not self._reads_content:
            event.payload.args = None
        elif type(event) is events.ToolEnd and not self._reads_content:
            event.payload.result = None
        moment = run.moment_at(at, event.meta.wall_clock_ms)
        handler = _HANDLERS.get(kind)
        if handler is not None:
            handler(ctx, run, event, moment)
        if run.end is not None:
            boundaries.interrupt_all(ctx, run, moment)
        elif kind in _ENDS:
            lifecycle.end(ctx, run, event, moment)
        else:
            run.last = moment
            lifecycle.follow_boundaries(ctx, run, moment)
            if self._times_runs and ctx.rules.run_deadline(run) is not None:
                lifecycle.arm(ctx, run)
        while ctx.calls_to_arm:
            _, call = ctx.calls_to_arm.pop()
            if call.end is None:
                ctx.rules.arm_call(run, call)

    def start_quickly(
        self, run: Run, at: int, event: events.ToolStart, ends_at: int
    ) -> ToolCall | None:
        """In place of `apply`, for a call whose end comes next. None if it has done nothing."""
        if at > self._state.now:
            self.advance(at)
        if not self._reads_content:
            event.payload.args = None
        return quick.start(self._ctx, run, at, event, ends_at, self._times_calls)

    def end_quickly(self, run: Run, at: int, event: events.ToolEnd, call: ToolCall) -> None:
        ctx = self._ctx
        if at > self._state.now:
            self.advance(at)
        if run.status == "lost":
            lifecycle.note_event(ctx, run, Link.SOCKET)
        run.last_seen = self._state.now
        quick.end(ctx, run, at, event, call, learns=self._learns)
        if self._times_runs and run.end is None and ctx.rules.run_deadline(run) is not None:
            lifecycle.arm(ctx, run)

    def _add_tokens(self, run: Run, at: int, event: events.Token) -> None:
        meta, count = event.meta, event.payload.count
        call = run.llm.get(boundaries.key_of(meta.branch, meta.runtime_stage_id))
        if call is not None:
            call.tokens += count
            # History has only the first time of merged tokens. The last may be this much later.
            call.last_token_at = at + (streaming.CHUNK_MS if count > 1 else 0)
            self._ctx.rules.on_output(run, call)
            self._ctx.rules.arm_call(run, call)

    def lose_source(self, at: int, source: str, agents: list[str], count: int) -> None:
        """The source was lost with this many runs, which are taken to be the quietest."""
        self.advance(at)
        hosted = self._ctx.runs.hosted_by(source)
        working = [run for run in hosted if run.status == "running" and run.agent in agents]
        for run in sorted(working, key=lambda run: run.last_seen)[:count]:
            self.lose(run, at)

    def lose(self, run: Run, at: int) -> None:
        self.advance(at)
        if run.status == "running":
            lifecycle.lose(self._ctx, [run], "was lost")

    def count_alerts(self) -> None:
        """Count what has fired since the last call, and let go of the other changes."""
        ctx, setup = self._ctx, self._setup
        for alert in ctx.tracker.changes.alerts.values():
            is_new = alert.id not in self._counted
            if is_new and alert.kind == setup.kind and alert.fired_at_ms >= setup.since:
                self.fired += 1
                self._runs.pop(alert.run or "", None)
                self._runs[alert.run or ""] = None
            if alert.state == "firing":
                self._counted.add(alert.id)
            else:
                self._counted.discard(alert.id)
        trim(self._runs, 2 * _MAX_RUNS_NAMED)
        ctx.runs.store_ended()
        ctx.runs_to_arm.clear()
        ctx.tracker.discard()


def _without_limits(policy: Policy) -> Policy:
    """History has the ends that the hub gave to quiet runs, and only events that it accepted."""
    return replace(
        policy,
        rules=(),
        idle_after=MAX_NUMBER,
        abandon_after=MAX_NUMBER,
        limits=replace(policy.limits, open_boundaries=MAX_NUMBER),
    )
