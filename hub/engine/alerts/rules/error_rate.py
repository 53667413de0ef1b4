"""`error_rate`: an unusual share of one tool's or one model's calls is failing, across runs.

A tool's usual share is learned from the calls that leave the window. Those that raised an alert
are left out, unless it has fired, on and off, for so long that they are the usual. The agents that
a rule chooses are counted apart from the others.
"""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Annotated, Self

import msgspec

from hub.engine.alerts import windows
from hub.engine.alerts.causes import Cause, cause_of, model_of, was_stopped
from hub.engine.alerts.rules.base import RULE_CHANGED, PositiveDuration, Rule, RuleOptions, applies
from hub.engine.alerts.windows import Window
from hub.engine.blocks.store import Subject
from hub.engine.policy import HOUR, MINUTE
from hub.engine.state import Call, Data, Run, ToolCall, trim
from hub.parsing import values
from hub.parsing.errors import read_error
from hub.parsing.units import clip, say_duration
from hub.wire.alerts import Alert
from hub.wire.base import InvalidInputError, Number

_MIN_RUNS = 3
_MAX_SUBJECTS = 1000
_MAX_ERRORS = 8
_MAX_AGENTS = 100
# Past this many, the calls behind a usual share count half, so that it follows a lasting change.
_USUAL_CALLS = 5000
_BECOMES_USUAL = HOUR

# Tools that run whatever command or tests the agent gives them.
_RUNS_COMMANDS = re.compile(
    r"(?<![a-z])(bash|z?sh|shell|powershell|terminal|command|cmd|exec|tests?|pytest)(?![a-z])",
    re.IGNORECASE,
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TESTS_FAILED = re.compile(r"\b\d+ fail(ed|ing)\b|\b[Tt]ests? failed|\bFAIL(ED)?\b|AssertionError")


def _read_share(value: object) -> float:
    share = values.number(value)
    if not 0 < share <= 1:
        raise InvalidInputError(f"expected a share above 0 and up to 1, such as 0.3; got {value!r}")
    return share


class Options(RuleOptions, kw_only=True):
    rate: Annotated[float, _read_share] = 0.3
    min_calls: Annotated[int, values.whole(1)] = 20
    window: PositiveDuration = 5 * MINUTE
    # Whether a shell or test tool has failed when only the command that it ran has.
    count_commands: Annotated[bool, values.switch] = False


class _Error(Data):
    """How often an error came, with its words and its run from the latest time."""

    steps: Window
    cause: Cause
    run: str
    source: str
    run_id: str


class _Rate(Data):
    # Each step holds calls and failures. The next two are their sums.
    steps: Window = []
    calls: Number = 0
    failures: Number = 0
    usual_calls: Number = 0
    usual_failures: Number = 0
    # When each of the latest few runs last made a call, and when each agent's call last failed.
    runs: dict[str, int] = {}
    agents: dict[str, int] = {}
    # By fingerprint.
    errors: dict[str, _Error] = {}
    alert: str | None = None
    # When the first and the latest of a series of alerts fired. An hour without one ends a series.
    first_fired: int = 0
    last_fired: int = 0


class _Memory(msgspec.Struct):
    # By window, chosen agents and subject. That key is also the group of the alert.
    rates: dict[str, _Rate] = {}


class ErrorRate(Rule[Options]):
    kind = "error_rate"
    defaults = Options()
    per_tool = True
    per_model = True

    @cached_property
    def _rates(self) -> dict[str, _Rate]:
        return self.memory(self.state, _Memory).rates

    @cached_property
    def _options_and_key(self) -> Callable[[str, str, bool], tuple[Options, str]]:
        @lru_cache(maxsize=4096)
        def find(agent: str, name: str, is_tool: bool) -> tuple[Options, str]:
            tool, model = (name, "") if is_tool else ("", name)
            options = self.options_for(agent, tool, model)
            own = (table.values for table in self.tables)
            chosen = {t.get("agent", "*") for t in own if applies(t, agent, tool, model)} - {"*"}
            subject = f"{'tool' if is_tool else 'model'}:{name}"
            return options, f"{options.window}|{sorted(chosen)}|{subject}"

        return find

    def on_call_end(self, run: Run, call: Call) -> None:
        is_tool, error = type(call) is ToolCall, call.error
        name = call.name if isinstance(call, ToolCall) else model_of(call)
        if not name or run.imported or self.state.replays_old_entry:
            return
        options, key = self._options_and_key(run.agent, name, is_tool)
        if not options.enabled or (error and was_stopped(run, call)):
            return
        rate, now = self._rates.get(key), self.state.now
        # Most calls come within the same step as the one before.
        if rate is None or rate.alert is not None or rate.steps[-1][0] <= now:
            rate = self._move_on(key, options)
        rate.steps[-1][1] += 1
        rate.calls += 1
        rate.runs.pop(run.id, None)
        rate.runs[run.id] = now
        if len(rate.runs) > _MIN_RUNS:
            del rate.runs[next(iter(rate.runs))]
        if error and (
            options.count_commands or not (is_tool and _is_only_the_command(name, error))
        ):
            self._count_failure(rate, run, options, cause_of(call, error))
        if rate.alert is not None:
            self._follow(rate, self.state.firing[rate.alert].alert, options)
        if rate.failures and rate.alert is None and self._is_too_high(rate, options):
            self._fire(key, rate, run, options)

    def on_rules_change(self, old: Self) -> None:
        for rate in self._rates.values():
            if rate.alert not in self.state.firing:
                continue
            alert = self.state.firing[rate.alert].alert
            about = alert.agent or "", alert.tool_name or alert.model or "", bool(alert.tool_name)
            options, key = self._options_and_key(*about)
            before, old_key = old._options_and_key(*about)
            is_another = (key, options.action) != (old_key, before.action)
            if is_another or (options != before and not self._is_too_high(rate, options)):
                # The window stays, so under another action the next call fires again.
                self.alerts.resolve(alert.id, RULE_CHANGED)
                rate.alert = None

    def on_runs_forgotten(self, ids: set[str]) -> None:
        for rate in self._rates.values():
            for error in rate.errors.values():
                if error.run in ids:
                    error.cause = msgspec.structs.replace(error.cause, error=None)
                    error.run_id = ""

    def _move_on(self, key: str, options: Options) -> _Rate:
        """The key's rate, with its window ending now."""
        rates = self._rates
        rate = windows.use(rates, key, _Rate, _MAX_SUBJECTS)
        firing = self.state.firing.get(rate.alert or "")
        if rate.alert is not None and firing is None:
            # What it has told of must not raise another alert.
            rate = rates[key] = _Rate(
                usual_calls=rate.usual_calls,
                usual_failures=rate.usual_failures,
                first_fired=rate.first_fired,
                last_fired=rate.last_fired,
            )
        is_usual = firing is None or self.now - rate.first_fired > _BECOMES_USUAL
        for _, calls, failures in windows.slide(rate.steps, self.now, options.window):
            rate.calls -= calls
            rate.failures -= failures
            if is_usual:
                _learn(rate, calls, failures)
        windows.current_step(rate.steps, self.now, options.window, amounts=2)
        return rate

    def _count_failure(self, rate: _Rate, run: Run, options: Options, failure: Cause) -> None:
        now = self.now
        rate.steps[-1][2] += 1
        rate.failures += 1
        rate.agents.pop(run.agent, None)
        rate.agents[run.agent] = now
        trim(rate.agents, _MAX_AGENTS)
        fingerprint = failure.fingerprint or ""
        if fingerprint not in rate.errors and len(rate.errors) >= _MAX_ERRORS:
            counts = self._error_counts(rate, options)
            del rate.errors[min(counts, key=counts.__getitem__)]
        steps = rate.errors[fingerprint].steps if fingerprint in rate.errors else []
        windows.slide(steps, now, options.window)
        windows.current_step(steps, now, options.window)[1] += 1
        rate.errors[fingerprint] = _Error(steps, failure, run.id, run.source, run.run_id)

    def _error_counts(self, rate: _Rate, options: Options) -> dict[str, Number]:
        for error in rate.errors.values():
            windows.slide(error.steps, self.now, options.window)
        return {key: windows.total(error.steps) for key, error in rate.errors.items()}

    def _is_too_high(self, rate: _Rate, options: Options) -> bool:
        share = rate.failures / rate.calls
        if rate.calls < options.min_calls or share < options.rate:
            return False
        runs = sum(at + options.window > self.now for at in rate.runs.values())
        return runs >= _MIN_RUNS and share >= 2 * (_usual_share(rate, options) or 0)

    def _follow(self, rate: _Rate, alert: Alert, options: Options) -> None:
        until = _fires_until(rate, alert.evidence["rate"], options)
        counts = self._error_counts(rate, options)
        named = counts.get(alert.fingerprint or "", 0)
        if until is None:
            self.alerts.resolve(
                alert.id, "expired" if rate.calls < options.min_calls else "recovered"
            )
        elif max(counts.values()) > 2 * named + _MIN_RUNS and self._is_too_high(rate, options):
            # Another error has taken over, and must not hide behind the first.
            self.alerts.resolve(alert.id, "superseded")
            rate.alert = None
        else:
            self.alerts.expire_at(alert.id, until)

    def _fire(self, key: str, rate: _Rate, latest: Run, options: Options) -> None:
        counts = self._error_counts(rate, options)
        commonest = rate.errors[max(counts, key=counts.__getitem__)]
        # It names the run whose error it quotes, so that deleting that run deletes the quote.
        cause, run = commonest.cause, self.runs.find(commonest.source, commonest.run_id)
        if run is None or run.id != commonest.run:
            cause, run = msgspec.structs.replace(cause, error=None), latest
        share, usual = rate.failures / rate.calls, _usual_share(rate, options)
        message = (
            f"{clip(cause.tool_name or cause.model or '', 100)} failed {rate.failures:,} of "
            f"{rate.calls:,} calls ({share:.0%}) in the last {say_duration(options.window)}"
        )
        message += "" if usual is None else f", usually {usual:.0%}"
        message += f": {cause.error}" if cause.error else "."
        agents = [agent for agent, at in rate.agents.items() if at + options.window > self.now]
        evidence = {
            "calls": rate.calls,
            "failures": rate.failures,
            "rate": share,
            "usualRate": usual,
            "windowMs": options.window,
            "agents": sorted(agents),
        }
        lasts = (_fires_until(rate, share, options) or self.now) - self.now
        self.fire_lasting(
            run,
            message,
            evidence,
            group=key,
            resolve_after=lasts,
            options=options,
            cause=cause,
            subject=self._to_block(cause, latest),
        )
        rate.alert = self.alerts.in_group(self.kind, key)[-1].alert.id
        if self.now - rate.last_fired > _BECOMES_USUAL:
            rate.first_fired = self.now
        rate.last_fired = self.now

    def _to_block(self, cause: Cause, run: Run) -> Subject:
        """The tool or model, for the agents that the blocking table chooses."""
        tool, model = cause.tool_name or "", cause.model or ""
        tables = (table.values for table in self.tables if "action" in table.values)
        agents = [t.get("agent", "*") for t in tables if applies(t, run.agent, tool, model)]
        patterns = {"agent": agents[-1]} if agents and agents[-1] != "*" else {}
        return Subject({"toolName": tool} if tool else {"model": model}, patterns)


def _is_only_the_command(tool: str, error: str) -> bool:
    """A shell that reports an exit code has done its job. Agents run failing tests all day."""
    if not _RUNS_COMMANDS.search(_WORD_START.sub(" ", tool)):
        return False
    if error == "failed" or read_error(error).exit_code is not None:
        return True
    return "Command failed" in error or _TESTS_FAILED.search(error) is not None


def _learn(rate: _Rate, calls: Number, failures: Number) -> None:
    rate.usual_calls += calls
    rate.usual_failures += failures
    if rate.usual_calls > _USUAL_CALLS:
        rate.usual_calls /= 2
        rate.usual_failures /= 2


def _usual_share(rate: _Rate, options: Options) -> float | None:
    is_known = rate.usual_calls >= min(options.min_calls, _USUAL_CALLS / 2)
    return rate.usual_failures / rate.usual_calls if is_known else None


def _fires_until(rate: _Rate, fired_at_share: float, options: Options) -> int | None:
    def holds(calls: Number, failures: Number) -> bool:
        return calls >= options.min_calls and failures / calls > fired_at_share / 2

    return windows.holds_until(rate.steps, options.window, holds)
