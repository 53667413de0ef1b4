"""Changes of the policy, and of the rules that are added through the API.

A change holds at once. Open calls and live runs get their new deadlines, an alert that the new
rules would not raise resolves as `rule changed`, and what rules remember is kept.
"""

from hub.engine.changes import Receipt
from hub.engine.context import FoldContext
from hub.engine.policy import Policy
from hub.engine.records import RemoveRule, SetRule
from hub.engine.runs import lifecycle

MAX_ADDED_RULES = 500
_GONE = "the rule has been removed"


def set_policy(ctx: FoldContext, policy: Policy) -> None:
    before = ctx.rules
    ctx.set_policy(policy)
    if not ctx.state.replays_old_entry:
        ctx.rules.take_over_from(before, ctx.tracker)
    for run in ctx.state.runs.values():
        lifecycle.arm(ctx, run)


def set_rule(ctx: FoldContext, record: SetRule) -> Receipt | None:
    added, table = ctx.state.added_rules, record.table
    if record.is_new and len(added) >= MAX_ADDED_RULES:
        return Receipt(refusals=[(0, f"{MAX_ADDED_RULES} rules have been added; remove some")])
    if not record.is_new and table.id not in added:
        return Receipt(refusals=[(0, _GONE)])
    added[table.id] = table
    ctx.audit(table.by or "", "rule.add" if record.is_new else "rule.change", table.id)
    set_policy(ctx, ctx.state.policy)
    return None


def remove_rule(ctx: FoldContext, record: RemoveRule) -> Receipt | None:
    if ctx.state.added_rules.pop(record.id, None) is None:
        return Receipt(refusals=[(0, _GONE)])
    ctx.audit(record.by, "rule.delete", record.id)
    set_policy(ctx, ctx.state.policy)
    return None
