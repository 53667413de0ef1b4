"""Calls the rules' hooks, and keeps one timer for each call at the earliest of their deadlines.

A hook costs nothing for the rules that do not override it. A deadline may move later without
notice, as a model's does with each token: the timer then fires early, and is set again.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from hub.engine.alerts.rules.base import RULE_CHANGED, Rule
from hub.engine.state import AnyBoundary, Call, Run, State, TimerKey, ToolCall
from hub.engine.timers import LLM, TOOL, Timers
from hub.engine.tracker import ChangeTracker

P = ParamSpec("P")
RuleT = TypeVar("RuleT")

# A start that sat in a producer's buffer may be overdue on arrival, with its end just behind it.
_CATCH_UP_MS = 1000
# A rule that leaves its deadline in the past is asked again after this long, and not in a loop.
RETRY_MS = 1000


class RuleSet:
    def __init__(self, rules: list[Rule[Any]], state: State, timers: Timers) -> None:
        self._rules, self._state, self._timers = rules, state, timers
        self._for_calls = self._overriding(Rule.call_deadline)
        self._for_runs = self._overriding(Rule.run_deadline)
        self.on_call_start = self._hook(Rule.on_call_start)
        self.on_call_restated = self._hook(Rule.on_call_restated)
        self.on_output = self._hook(Rule.on_output)
        self.on_call_end = self._hook(Rule.on_call_end)
        self.on_usage = self._hook(Rule.on_usage)
        self.on_cost = self._hook(Rule.on_cost)
        self.on_turn_start = self._hook(Rule.on_turn_start)
        self.on_turn_end = self._hook(Rule.on_turn_end)
        self.on_run_quiet = self._hook(Rule.on_run_quiet)
        self.on_wait_end = self._hook(Rule.on_wait_end)
        self.on_answers_change = self._hook(Rule.on_answers_change)
        self.on_status_change = self._hook(Rule.on_status_change)
        self.on_runs_lost = self._hook(Rule.on_runs_lost)
        self.on_source_connect = self._hook(Rule.on_source_connect)
        self.on_your_turn_start = self._hook(Rule.on_your_turn_start)
        self.on_your_turn_end = self._hook(Rule.on_your_turn_end)
        self.on_acknowledge = self._hook(Rule.on_acknowledge)
        self.on_runs_forgotten = self._hook(Rule.on_runs_forgotten)

    def get(self, kind: type[RuleT]) -> RuleT:
        return next(rule for rule in self._rules if isinstance(rule, kind))

    def take_over_from(self, before: "RuleSet", tracker: ChangeTracker) -> None:
        """Apply a change of the rules to what is open, and to the alerts that are firing."""
        for rule, old in zip(self._rules, before._rules, strict=True):
            if rule.differs_from(old):
                rule.on_rules_change(old)
                for run in list(self._state.runs.values()):
                    self._reconsider(rule, old, run, tracker)
                self._resolve_outdated(rule)

    def _reconsider(
        self, rule: Rule[Any], old: Rule[Any], run: Run, tracker: ChangeTracker
    ) -> None:
        for call in run.calls:
            if rule.update_call(run, call, old):
                tracker.mark(run, call)
        alerts = dict(run.alerts)
        for slot, id in alerts.items():
            alert = self._state.firing[id].alert
            if alert.kind == rule.kind and not (rule.covers(alert) and rule.holds(run, alert)):
                rule.alerts.resolve(run.alerts.pop(slot), RULE_CHANGED)
        if run.status != "lost":
            rule.check_again(run)
            for call in run.calls:
                self.arm_call(run, call)
        if run.alerts != alerts:
            tracker.mark(run)

    def _resolve_outdated(self, rule: Rule[Any]) -> None:
        """For the alerts that outlive their runs."""
        for firing in list(self._state.firing.values()):
            alert = firing.alert
            if firing.group is not None and alert.kind == rule.kind and not rule.covers(alert):
                rule.alerts.resolve(alert.id, RULE_CHANGED)

    def arm_call(self, run: Run, call: Call, overdue_delay: int = 0) -> None:
        if call.paused is not None or run.imported:
            return
        now, key = self._state.now, _timer_of(run, call)
        for rule in self._for_calls:
            due = rule.call_deadline(run, call)
            if due is not None and rule.options(run, call).enabled:
                delay = max(overdue_delay, min(due - call.start.at, _CATCH_UP_MS))
                self._timers.no_later_than(key, due if due > now else now + delay)

    def disarm_call(self, run: Run, call: Call) -> None:
        self._timers.cancel(_timer_of(run, call))

    def check_call(self, run: Run, call: Call) -> None:
        for rule in self._for_calls:
            if self._is_due(rule.call_deadline(run, call)):
                rule.on_call_deadline(run, call)
        self.arm_call(run, call, RETRY_MS)

    def resolve_about(self, run: Run, boundary: AnyBoundary, resolution: str) -> None:
        for rule in self._rules:
            rule.resolve(run, resolution, boundary)

    def run_deadline(self, run: Run) -> int | None:
        if run.imported or run.status == "lost":
            return None
        earliest = None
        for rule in self._for_runs:
            due = rule.run_deadline(run)
            if due is not None and rule.options(run).enabled:
                earliest = min(due, earliest or due)
        return earliest

    def check_run(self, run: Run) -> None:
        for rule in self._for_runs:
            if run.status != "lost" and self._is_due(rule.run_deadline(run)):
                rule.on_run_deadline(run)

    def _is_due(self, deadline: int | None) -> bool:
        return deadline is not None and deadline <= self._state.now

    def _overriding(self, hook: Callable[..., object]) -> list[Rule[Any]]:
        return [rule for rule in self._rules if getattr(type(rule), hook.__name__) is not hook]

    def _hook(self, hook: Callable[Concatenate[Any, P], None]) -> Callable[P, None]:
        methods: list[Callable[P, None]]
        methods = [getattr(rule, hook.__name__) for rule in self._overriding(hook)]
        if len(methods) == 1:
            return methods[0]

        def call_each(*args: P.args, **kwargs: P.kwargs) -> None:
            for method in methods:
                method(*args, **kwargs)

        return call_each


def _timer_of(run: Run, call: Call) -> TimerKey:
    return TOOL if type(call) is ToolCall else LLM, run.n, call.key
