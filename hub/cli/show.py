"""`livehub show`: one run, with what it did."""

from rich.table import Table
from rich.text import Text

from hub.cli.alerts import print_alerts
from hub.cli.options import AsJson
from hub.cli.remote import LOCAL, Remote, segment
from hub.cli.runs import print_runs
from hub.cli.terminal import (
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
from hub.client._address import RefusedError
from hub.wire.base import InvalidInputError
from hub.wire.decode import as_text
from hub.wire.history import LlmSpan, RunDetail, RunList, ToolSpan, TurnSpan, WaitSpan

Step = LlmSpan | ToolSpan | TurnSpan | WaitSpan


def show(run: str, /, *, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Show one run: its calls, decisions, alerts and sub-agents.

    Parameters
    ----------
    run
        An id from `livehub runs`, or the runId that the agent gave.
    """
    detail = find_run(remote, run)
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


def find_run(remote: Remote, name: str) -> RunDetail:
    """The run with this hub id, else the only one with this runId."""
    if not name:
        raise InvalidInputError("Give a run's id: `livehub runs` lists them.")
    # A hub id has no slash, and with one the path could name another route.
    if "/" not in name and name != "histogram":
        try:
            return remote.get(f"/api/runs/{segment(name)}", RunDetail)
        except RefusedError as error:
            if error.status != 404:
                raise
    found = remote.get("/api/runs", RunList, runId=name, limit=10).runs
    if not found:
        raise InvalidInputError(f"No run has the id {name!r}: `livehub runs` lists them.")
    if len(found) > 1:
        choices = ", ".join(one_line(f"{run.id} (from {run.source})", 80) for run in found)
        raise InvalidInputError(f"Several runs have the runId {name!r}. Give one of: {choices}.")
    return remote.get(f"/api/runs/{segment(found[0].id)}", RunDetail)


def _print_facts(run: RunDetail) -> None:
    usage = run.usage
    tokens = f"{usage.input:,} in ({usage.cache_read:,} cached), {usage.output:,} out"
    facts: dict[str, Cell] = {
        "Run": f"{run.id} (runId {run.run_id}, from {run.source})",
        "Name": run.name,
        "Agent": run.agent,
        "Session": run.session_id,
        "Parent": run.parent_id,
        "Status": state(run.status),
        "Because": run.end_reason or run.wait_reason,
        "Error": run.error,
        "Outcome": run.outcome,
        "Started": moment(run.started_at_ms),
        "Took": None if run.duration_ms is None else duration(run.duration_ms),
        "Model": run.model,
        "Tokens": tokens if usage.input or usage.output else None,
        "Cost": None if run.cost_usd is None else dollars(run.cost_usd),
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


def _step_row(step: Step) -> list[Cell]:
    match step:
        case TurnSpan():
            kind, name, detail = "turn", str(step.turn_index), step.user_prompt
        case WaitSpan():
            kind, name, detail = "wait", "", step.reason
        case LlmSpan():
            kind, name, detail = "model", step.model or "", step.error or step.content
        case ToolSpan():
            ending = step.error or step.result
            parts = [as_text(part)[:200] for part in (step.args, ending) if part is not None]
            kind, name, detail = "tool", step.tool_name, " → ".join(parts)
    return [
        "+" + duration(step.offset_ms),
        kind,
        f"{step.branch}: {name}" if step.branch else name,
        state(step.outcome or "open"),
        duration(step.duration_ms),
        detail,
    ]
