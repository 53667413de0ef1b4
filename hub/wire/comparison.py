"""Two groups of runs side by side, such as two versions."""

from typing import Literal

from hub.wire.base import Wire

MeasureName = Literal["costUsd", "durationMs", "failed", "interrupted", "toolCalls"]
# What `b` is, beside `a`. `unknown` means that too many calls have no price.
Verdict = Literal["higher", "lower", "unclear", "too_few", "unknown"]


class Side(Wire, kw_only=True):
    key: str
    # The top-level runs that have ended. Those that have not are left out of every figure.
    runs: int
    unended: int
    # With any, the cost is a lower bound.
    unpriced_calls: int


class Measure(Wire, kw_only=True):
    name: MeasureName
    # The mean for a run with its sub-agents. For `failed` and `interrupted`, a share of the runs.
    a: float | None
    b: float | None
    verdict: Verdict
    # The 99% confidence interval of `b` less `a`. Missing prices can leave either end unknown.
    low: float | None = None
    high: float | None = None
    # How many runs each side needs for a verdict.
    min_runs: int


class Comparison(Wire):
    a: Side
    b: Side
    measures: list[Measure]
