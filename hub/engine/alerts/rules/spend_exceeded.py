"""`spend_exceeded`: runs have together spent more than a limit within a window of time.

Each `[[rules]]` table is a limit of its own. Spending is summed in sixtieths of the window, so it
leaves the window at most that much late.
"""

from typing import Annotated

import msgspec

from hub.engine.alerts.rules.base import Number, PositiveDuration, Rule, RuleOptions
from hub.engine.policy import HOUR
from hub.engine.runs.index import digest_key
from hub.engine.state import Run, trim
from hub.parsing import values
from hub.parsing.units import clip, say_dollars, say_duration
from hub.wire.base import InvalidInputError

_STEPS = 60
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


class _Memory(msgspec.Struct):
    # For each limit and spender, the end of each step with what was spent in it, oldest first.
    spent: dict[str, list[tuple[int, float]]] = {}


class SpendExceeded(Rule[Options]):
    kind = "spend_exceeded"
    defaults = Options()

    def on_cost(self, run: Run, usd: float) -> None:
        for pattern, limit in self.each_table(run):
            spender = _spender(run, limit.by, pattern)
            if limit.cost_usd and spender and not run.imported:
                # A digest, since a spender may be a customer whose runs are then deleted.
                group = digest_key(f"{pattern}|{limit}|{spender}")
                self._spend(run, usd, limit, spender, group)

    def _spend(self, run: Run, usd: float, limit: Options, spender: str, group: str) -> None:
        spent, step = self.memory(self.state, _Memory).spent, -(-limit.window // _STEPS)
        steps = [s for s in spent.pop(group, []) if s[0] + limit.window > self.now]
        step_end = self.now - self.now % step + step
        earlier = steps.pop()[1] if steps and steps[-1][0] == step_end else 0
        spent[group] = steps = [*steps, (step_end, earlier + usd)]
        trim(spent, _MAX_SPENDERS)
        left = total = round(sum(cost for _, cost in steps), 9)
        under_at = None
        for end, cost in steps:
            if left > limit.cost_usd:
                left, under_at = round(left - cost, 9), end + limit.window
        if firing := self.alerts.in_group(self.kind, group):
            self.alerts.expire_at(firing[0].alert.id, under_at or self.now)
        elif under_at is not None:
            message = (
                f"{spender} has spent {say_dollars(total, limit.cost_usd)} in the last "
                f"{say_duration(limit.window)}, past its limit of {say_dollars(limit.cost_usd)}."
            )
            evidence = {"costUsd": total, "limit": limit.cost_usd, "windowMs": limit.window}
            lasts = under_at - self.now
            self.fire_lasting(
                run, message, evidence, group=group, resolve_after=lasts, options=limit
            )


def _spender(run: Run, by: str, pattern: str) -> str | None:
    """Whose spending this is. None for a run that lacks the label."""
    if by == "agent":
        return clip(run.agent, 200)
    if by == "all":
        return "The whole hub" if pattern == "*" else f"The group of agents {pattern}"
    name = by.removeprefix("label:")
    return f"{name}={clip(run.labels[name], 200)}" if name in run.labels else None
