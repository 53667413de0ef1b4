"""`spend_exceeded`: runs have together spent more than a limit within a window of time.

Each `[[rules]]` table is a limit of its own. A change of a limit keeps what has been spent.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import msgspec

from hub.engine.alerts import windows
from hub.engine.alerts.rules.base import RULE_CHANGED, Number, PositiveDuration, Rule, RuleOptions
from hub.engine.blocks.store import Subject
from hub.engine.policy import HOUR, matches
from hub.engine.runs.index import digest_key
from hub.engine.state import Run, join_key
from hub.parsing import values
from hub.parsing.units import clip, say_dollars, say_duration
from hub.wire.alerts import Alert
from hub.wire.base import InvalidInputError

_MAX_SPENDERS = 10_000


def _read_by(value: object) -> str:
    by = values.text(value)
    if by not in ("agent", "all") and not (by.startswith("label:") and by != "label:"):
        raise InvalidInputError(f"expected agent, all or label:NAME; got {value!r}")
    return by


class Options(RuleOptions, kw_only=True):
    # Zero is no limit.
    cost_usd: Number = 0
    window: PositiveDuration = HOUR
    by: Annotated[str, _read_by] = "agent"


class _Limit(NamedTuple):
    id: str
    pattern: str
    options: Options
    # Starts the key of each spender's sums. Limits that differ only in amount share those.
    prefix: str


class _Memory(msgspec.Struct):
    # By prefix and spender.
    spent: dict[str, windows.Window] = {}


def prefix_of(pattern: str, by: str, window: int) -> str:
    return digest_key(f"{window}|{join_key(pattern, by)}")


class SpendExceeded(Rule[Options]):
    """An alert's group is its limit's id and a digest of its spender, joined by `|`.

    A digest, since a spender may be a customer whose runs are then deleted.
    """

    kind = "spend_exceeded"
    defaults = Options()

    @cached_property
    def _limits(self) -> dict[str, _Limit]:
        limits = {}
        for table in self.tables:
            pattern, options = table.values.get("agent", "*"), self.options_of(table)
            if options.cost_usd:
                prefix = prefix_of(pattern, options.by, options.window)
                limits[table.id] = _Limit(table.id, pattern, options, prefix)
        return limits

    def on_cost(self, run: Run, usd: float, counted_in: Run | None = None) -> None:
        counted = set()
        for limit in self._limits.values():
            spender = self._payer(run, limit)
            if spender is None:
                continue
            has_paid = counted_in is not None and self._payer(counted_in, limit) == spender
            if usd and not has_paid and limit.prefix not in counted:
                counted.add(limit.prefix)
                self._add(limit, digest_key(spender), usd)
            self._check(run, limit, spender)

    def _payer(self, run: Run, limit: _Limit) -> str | None:
        """The spender whom a limit charges for this run, if it covers the run."""
        if run.imported or not self.options(run).enabled or not matches(limit.pattern, run.agent):
            return None
        return _spender(run, limit.options.by, limit.pattern) or None

    def on_rules_change(self, old: Self) -> None:
        for limit in self._limits.values():
            self._inherit_spending(limit, old._limits.values())
        for firing in list(self.state.firing.values()):
            if firing.alert.kind == self.kind and firing.group is not None:
                under_at = self._end_of(firing.alert, firing.group, old)
                if under_at is None:
                    self.alerts.resolve(firing.alert.id, RULE_CHANGED)
                else:
                    self.alerts.expire_at(firing.alert.id, under_at)

    def check_again(self, run: Run) -> None:
        self.on_cost(run, 0)

    def _inherit_spending(self, limit: _Limit, earlier: Iterable[_Limit]) -> None:
        """A limit with a new window or pattern starts from the sums of the one most like it."""
        alike = [
            other
            for other in earlier
            if other.options.by == limit.options.by
            and (other.id == limit.id or other.pattern == limit.pattern)
        ]
        if not alike or any(other.prefix == limit.prefix for other in alike):
            return
        prefix = max(alike, key=lambda other: other.options.window).prefix
        spent = self.memory(self.state, _Memory).spent
        for key in [key for key in spent if key.startswith(prefix)]:
            steps = [[min(end, self.now), cost] for end, cost in spent[key]]
            spent[limit.prefix + key.removeprefix(prefix)] = steps

    def _end_of(self, alert: Alert, group: str, old: Self) -> int | None:
        """When a firing alert ends under its changed limit, or None if it no longer holds."""
        id, _, spender = group.partition("|")
        limit, before = self._limits.get(id), old._limits.get(id)
        if limit is None or before is None or not limit.options.enabled:
            return None
        # An action is taken as an alert fires, so another action needs another alert.
        if limit.options.action != before.options.action:
            return None
        return self._total(limit, spender)[1] if matches(limit.pattern, alert.agents[0]) else None

    def _add(self, limit: _Limit, spender: str, usd: float) -> None:
        spent = self.memory(self.state, _Memory).spent
        window = windows.use(spent, limit.prefix + spender, list, _MAX_SPENDERS)
        windows.current_step(window, self.now, limit.options.window)[1] += usd

    def _total(self, limit: _Limit, spender: str) -> tuple[float, int | None]:
        """What the window holds and, if that is over the limit, when it no longer will be."""
        window = self.memory(self.state, _Memory).spent.get(limit.prefix + spender, [])
        length, most = limit.options.window, limit.options.cost_usd
        windows.slide(window, self.now, length)
        return windows.total(window), windows.holds_until(window, length, lambda usd: usd > most)

    def _check(self, run: Run, limit: _Limit, spender: str) -> None:
        digest, options = digest_key(spender), limit.options
        total, under_at = self._total(limit, digest)
        group = f"{limit.id}|{digest}"
        firing = self.alerts.in_group(self.kind, group)
        if firing:
            self.alerts.expire_at(firing[0].alert.id, under_at or self.now)
            if self.alerts.blocks.has_lapsed(firing[0].alert.id):
                self.block(firing[0].alert.id, run, _subject(run, limit))
        elif under_at is not None:
            most, window = options.cost_usd, options.window
            message = (
                f"{spender} has spent {say_dollars(total, most)} in the last "
                f"{say_duration(window)}, past its limit of {say_dollars(most)}."
            )
            evidence = {"costUsd": total, "limit": most, "windowMs": window, "ruleId": limit.id}
            self.fire_lasting(
                run,
                message,
                evidence,
                group=group,
                resolve_after=under_at - self.now,
                options=options,
                subject=_subject(run, limit),
            )


def _subject(run: Run, limit: _Limit) -> Subject:
    by = limit.options.by
    if by == "agent":
        return Subject({"agent": run.agent})
    if by == "all":
        return Subject({}, {"agent": limit.pattern})
    agents = {} if limit.pattern == "*" else {"agent": limit.pattern}
    return Subject({by: run.labels[by.removeprefix("label:")]}, agents)


def _spender(run: Run, by: str, pattern: str) -> str | None:
    """Whose spending this is. None for a run that lacks the label."""
    if by == "agent":
        return clip(run.agent, 200)
    if by == "all":
        return "The whole hub" if pattern == "*" else f"The group of agents {pattern}"
    name = by.removeprefix("label:")
    return f"{name}={clip(run.labels[name], 200)}" if name in run.labels else None
