"""The registry of alert rules. To add one, write a module with a `Rule` in it, and name it here."""

from pkgutil import resolve_name
from typing import Any

from hub.engine.alerts.rules.base import Rule

# When two rules are due at the same moment, they fire in this order.
_NAMES = (
    "tool_slow:ToolSlow",
    "tool_unusual:ToolUnusual",
    "llm_stalled:LlmStalled",
    "tool_loop:ToolLoop",
    "input_needed:InputNeeded",
    "answer_ready:AnswerReady",
    "answer_stuck:AnswerStuck",
    "your_turn:YourTurn",
    "budget_exceeded:BudgetExceeded",
    "spend_exceeded:SpendExceeded",
    "run_quiet:RunQuiet",
    "run_failed:RunFailed",
    "error_rate:ErrorRate",
    "source_lost:SourceLost",
)
RULES: list[type[Rule[Any]]] = [resolve_name(f"{__name__}.{name}") for name in _NAMES]
KINDS = {rule.kind: rule for rule in RULES}
