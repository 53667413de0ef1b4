"""`livehub compare`: two versions side by side."""

from collections.abc import Callable

from hub.cli.display.terminal import cost, dollars, duration, percent, print_json, print_table, say
from hub.cli.options import EVERY_RUN, AsJson, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.parsing.units import counted
from hub.wire.comparison import Comparison, Measure, MeasureName

_MEASURES: dict[MeasureName, tuple[str, Callable[[float | None], str]]] = {
    "costUsd": ("Cost", dollars),
    "durationMs": ("Duration", duration),
    "failed": ("Failed", percent),
    "interrupted": ("Interrupted", percent),
    "toolCalls": ("Tool calls", lambda mean: "-" if mean is None else f"{mean:,.1f}"),
}


def compare(
    a: str,
    b: str,
    /,
    *,
    by: str = "label:version",
    json: AsJson = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Compare two versions: what a top-level run, with its sub-agents, costs, takes and does.

    Parameters
    ----------
    a
        The version to compare with, such as the older.
    b
        The version to judge.
    by
        What the two are values of: label:NAME, or agent.
    """
    found = remote.get("/api/stats/compare", Comparison, **only.query(), by=by, a=a, b=b)
    if json:
        print_json(found)
        return
    name = by.removeprefix("label:")
    rows = [("Ended runs", f"{found.a.runs:,}", f"{found.b.runs:,}", " ")]
    rows += [_row(measure, found) for measure in found.measures]
    print_table(("per run", f">{name} {a}", f">{name} {b}", "difference"), rows)
    for side in found.a, found.b:
        if side.unended:
            say(f"Left out of {side.key}: {counted(side.unended, 'run')} with no end yet.")
        elif not side.runs:
            say(f"No run matches with {name} {side.key}.")
    if any(measure.verdict not in ("too_few", "unknown") for measure in found.measures):
        say("Each range is a 99% confidence interval.")


def _row(measure: Measure, found: Comparison) -> tuple[str, str, str, str]:
    title, shown = _MEASURES[measure.name]
    a, b = shown(measure.a), shown(measure.b)
    if measure.name == "costUsd":
        a, b = cost(measure.a, found.a.unpriced_calls), cost(measure.b, found.b.unpriced_calls)
    if measure.verdict == "too_few":
        return title, a, b, f"Too few runs to tell: each needs {measure.min_runs}"
    if measure.verdict == "unknown":
        return title, a, b, "Unknown: prices are missing"
    word = "No clear difference" if measure.verdict == "unclear" else measure.verdict.capitalize()
    ends = [end for end in (measure.low, measure.high) if end is not None]
    if len(ends) == 1:
        return title, a, b, f"{word} (by at least {shown(abs(ends[0]))})"
    low, high = (("-" if end < 0 else "+") + shown(abs(end)) for end in ends)
    return title, a, b, f"{word} ({low} to {high})"
