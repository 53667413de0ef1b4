"""What every part of the fold works on."""

from collections.abc import Callable

from hub.engine.changes import Changes, RunEvents
from hub.engine.policy import Policy, RuleBook
from hub.engine.state import AnyBoundary, Moment, Run, State, Totals
from hub.engine.timers import Timers
from hub.wire.events import Event, Usage
from hub.wire.redact import Redactor

# The list price of a model call, from its model, provider, usage and time. It must be pure.
PriceList = Callable[[str, str | None, Usage, int], float | None]


class World:
    def __init__(self, state: State, price_list: PriceList) -> None:
        self.state = state
        self.price_list = price_list
        self.timers = Timers(state.timers)
        state.timers = []
        self.changes = Changes()
        self.follow(state.policy)

    def follow(self, policy: Policy) -> None:
        self.state.policy = policy
        self.rules = RuleBook(policy.rules)
        # The edge sees one token at a time. Only here are they joined into text.
        self.redactor = Redactor(policy.redact_pattern, enabled=policy.redact)

    def totals(self, run: Run) -> Totals:
        """Where a run's activity counts. What an imported run did is not happening now."""
        return Totals() if run.imported else self.state.totals

    def touch(self, run: Run, boundary: AnyBoundary) -> None:
        self.changes.runs[run.n] = run
        self.changes.boundaries[boundary.serial] = (run, boundary)

    def remember(self, run: Run, at: int, event: Event) -> None:
        """Add an event to the run's history."""
        run.events += 1
        pending = self.changes.events.get(run.n)
        if pending is None:
            self.changes.events[run.n] = RunEvents(run.events, [(at, event)])
        else:
            pending.events.append((at, event))

    def make_searchable(self, run: Run, text: str | None) -> None:
        if text:
            self.changes.searchable.setdefault(run.n, []).append(text)


def moment_at(run: Run, at: int, wall: float | None = None) -> Moment:
    """A time on the run's own timeline. The producer's clock only ever gives differences."""
    if wall is None or run.wall_zero is None:
        offset = run.last.offset + max(0, at - run.last.at)
        if wall is None:
            return Moment(at, offset)
        run.wall_zero = wall - offset
    return Moment(at, wall - run.wall_zero, wall)
