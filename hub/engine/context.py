"""What every part of the fold works on."""

from hub.engine.alerts.rules import RULES
from hub.engine.alerts.rules.dispatch import RuleSet
from hub.engine.alerts.store import Alerts
from hub.engine.blocks.store import Blocks
from hub.engine.control.commands import CommandStore
from hub.engine.policy import Policy
from hub.engine.runs.index import RunIndex
from hub.engine.state import Call, Counters, Run, State
from hub.engine.timers import Timers
from hub.engine.tracker import ChangeTracker
from hub.ingest.masking.redact import Redactor
from hub.wire.audit import AuditEntry


class FoldContext:
    """Only `state` and `timers` go into a checkpoint. The rest is rebuilt from those."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.timers = Timers(state.timers)
        state.timers = []
        self.tracker = ChangeTracker()
        self.runs = RunIndex(state, self.tracker)
        self.blocks = Blocks(state, self.timers, self.tracker, self.audit)
        self.alerts = Alerts(state, self.timers, self.tracker, self.blocks)
        # The `sources` of the batch that is being folded.
        self.sources: tuple[str, ...] = ()
        # Its epoch, which tells the processes of one source apart.
        self.epoch = ""
        # What that batch has touched. Their timers are set at its end, when many need none.
        self.runs_to_arm: dict[int, Run] = {}
        self.calls_to_arm: list[tuple[Run, Call]] = []
        self.commands = CommandStore(state, self.runs, self.timers, self.tracker)
        self.set_policy(state.policy)

    def set_policy(self, policy: Policy) -> None:
        self.state.policy = policy
        rules = [rule(self.state, self.runs, self.alerts, self.commands) for rule in RULES]
        self.rules = RuleSet(rules, self.state, self.timers)
        self.redactor = Redactor(policy.redact_pattern, enabled=policy.redact)

    def audit(self, by: str | None, action: str, target: str) -> None:
        """Add to the audit log, once a change has been made. Older records name nobody.

        An entry outlives its run, so `target` is an id, and never what a run holds.
        """
        if by is not None:
            state = self.state
            state.audit_count += 1
            entry = AuditEntry(state.now, by, action, target)
            self.tracker.changes.audit[state.audit_count] = entry

    def counters(self, run: Run) -> Counters:
        """Where a run's activity counts. What an imported run did is not happening now."""
        return Counters() if run.imported else self.state.counters
