"""`livehub show`: one run, with what it did."""

from rich.table import Table
from rich.text import Text

from hub.cli.display.tables import print_alerts, print_runs
from hub.cli.display.terminal import (
    Cell,
    console,
    dollars,
    duration,
    moment,
    one_line,
    percent,
    print_heading,
    print_json,
    print_table,
    state,
)
from hub.cli.display.waits import print_open_waits
from hub.cli.lookup import find_run
from hub.cli.options import AsJson
from hub.cli.remote import LOCAL, Remote
from hub.parsing.decode import as_text
from hub.parsing.units import counted
from hub.wire.commands import Command
from hub.wire.events import Usage
from hub.wire.history import LlmSpan, RunDetail, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import RunSummary

Step = LlmSpan | ToolSpan | TurnSpan | WaitSpan


def show(run: str, /, *, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Show one run: its calls, waits, commands, decisions, alerts and sub-agents.

    Parameters
    ----------
    run
        An id from `livehub runs`, the runId that the agent gave, or an agent that has one live run.
    """
    detail = find_run(remote, run, by_agent=True)
    if json:
        print_json(detail)
        return
    _print_facts(detail)
    steps: list[Step] = [*detail.turns, *detail.calls, *detail.waits]
    if steps:
        print_heading("Steps")
        print_table(
            (">at", "kind", "*name", "outcome", ">took", "*detail"),
            map(_step_row, sorted(steps, key=lambda step: step.n)),
        )
    if detail.commands:
        print_heading("Commands")
        print_table(
            ("sent", "action", "*by", "state", "*detail"), map(_command_row, detail.commands)
        )
    if detail.decisions:
        print_heading("Decisions")
        print_table(
            ("type", ">confidence", "outcome", "*reasoning"),
            (
                (d.decision_type, percent(d.confidence), d.outcome or "pending", d.reasoning)
                for d in detail.decisions
            ),
        )
    if detail.alerts:
        print_heading("Alerts")
        print_alerts(detail.alerts)
    if detail.children:
        print_heading("Sub-agents")
        print_runs(detail.children)
    print_open_waits(remote, detail)


def _print_facts(run: RunDetail) -> None:
    asked_to_stop = any((c.action, c.state) == ("cancel", "pending") for c in run.commands)
    facts: dict[str, Cell] = {
        "Run": f"{run.id} (runId {run.run_id}, from {run.source})",
        "Name": run.name,
        "Agent": run.agent,
        "Session": run.session_id,
        "Parent": run.parent_id,
        "Status": state(run.status) + (", and asked to stop" if asked_to_stop else ""),
        "Controls": ", ".join(run.controls),
        "Because": run.end_reason or run.wait_reason,
        "Error": run.error,
        "Outcome": run.outcome,
        "Started": moment(run.started_at_ms),
        "Took": None if run.duration_ms is None else duration(run.duration_ms),
        "Model": run.model,
        "Tokens": _tokens(run),
        "Cost": _cost(run),
        "Labels": ", ".join(f"{name}={value}" for name, value in run.labels.items()),
        "Prompt": run.prompt,
        "Answer": run.output,
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim")
    grid.add_column(overflow="fold")
    for name, fact in facts.items():
        if fact:
            grid.add_row(name, Text(one_line(fact, 600)) if isinstance(fact, str) else fact)
    console().print(grid)


def _tokens(run: RunSummary) -> str | None:
    usage = run.total_usage
    counts = f"{usage.input:,} in ({usage.cache_read:,} cached), {usage.output:,} out"
    if usage != run.usage:
        counts += " with sub-agents"
    known = None if usage == Usage() else counts
    return _total(known, run.calls_without_usage, "reported no usage")


def _cost(run: RunSummary) -> str | None:
    known = None if run.total_cost_usd is None else dollars(run.total_cost_usd)
    if known and known != dollars(run.cost_usd):
        known += " with sub-agents"
        known += "" if run.cost_usd is None else f", {dollars(run.cost_usd)} of it its own"
    return _total(known, run.unpriced_calls, "had no price")


def _total(known: str | None, missing_calls: int, why: str) -> str | None:
    if not missing_calls:
        return known
    amount = f"at least {known}" if known else "unknown"
    return f"{amount} ({counted(missing_calls, 'model call')} {why})"


def _command_row(command: Command) -> list[Cell]:
    edit = f"edited to {as_text(command.args)}" if command.args else None
    about = (command.wait_id or command.tool_call_id, command.text, edit)
    asked = ": ".join(filter(None, about))
    detail = " → ".join(filter(None, (asked, command.reason)))
    return [moment(command.created_at_ms), command.action, command.by, state(command.state), detail]


def _asked_and_got(*parts: object) -> str:
    return " → ".join(as_text(part)[:200] for part in parts if part is not None)


def _step_row(step: Step) -> list[Cell]:
    outcome: str = step.outcome or "open"
    match step:
        case TurnSpan():
            kind, name, detail = "turn", str(step.turn_index), step.user_prompt
        case WaitSpan():
            kind, name = "wait", "pause" if step.pause else step.ask or ""
            detail = _asked_and_got(step.reason, step.answer)
            if step.outcome and step.resolution:
                outcome = " by ".join(filter(None, (step.resolution, step.resolved_by)))
        case LlmSpan():
            kind, name, detail = "model", step.model or "", step.error or step.content
            outcome = "denied" if step.denied else outcome
        case ToolSpan():
            kind, name = "tool", step.tool_name
            detail = _asked_and_got(step.args, step.error or step.result)
            outcome = "never started" if step.not_started else outcome
            outcome = "denied" if step.denied else outcome
    return [
        "+" + duration(step.offset_ms),
        kind,
        f"{step.branch}: {name}" if step.branch else name,
        state(outcome),
        duration(step.duration_ms),
        detail,
    ]
