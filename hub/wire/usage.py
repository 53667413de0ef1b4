"""Cost and tokens over many runs, as readers see them and as CSV."""

import csv
import io

from hub.wire.base import Number, Wire
from hub.wire.events import Usage

_HEADERS = (
    *("runs", "failed", "p50Ms", "p95Ms", "llmCalls", "inputTokens", "outputTokens"),
    *("cacheReadTokens", "cacheWriteTokens", "thinkingTokens"),
    *("costUsd", "unpricedCalls", "callsWithoutUsage"),
)


class UsageSums(Wire, kw_only=True):
    llm_calls: int
    usage: Usage
    # Null if no call has a price. With `unpriced_calls`, it is a lower bound.
    cost_usd: float | None
    unpriced_calls: int
    calls_without_usage: int


class UsageGroup(UsageSums, kw_only=True):
    # Null for the runs that have no such session, model or label.
    key: str | None
    runs: int
    failed: int
    # The percentiles are of the durations of these runs.
    ended: int
    p50_ms: Number | None
    p95_ms: Number | None


class UsageStats(Wire):
    groups: list[UsageGroup]
    # Over all groups, those past the limit too.
    total: UsageSums
    truncated: bool


class Facets(Wire):
    """What there is to filter by: models, and each label's first values."""

    models: list[str]
    labels: dict[str, list[str]]


def usage_csv(by: str, groups: list[UsageGroup]) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    out = io.StringIO()
    rows = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    rows.writerow((by, *_HEADERS))
    for group in groups:
        key, usage = group.key or "", group.usage
        rows.writerow(
            (
                key if by == "day" else _as_cell_text(key),
                *(group.runs, group.failed, group.p50_ms, group.p95_ms, group.llm_calls),
                *(usage.input, usage.output, usage.cache_read, usage.cache_write, usage.thinking),
                *(group.cost_usd, group.unpriced_calls, group.calls_without_usage),
            )
        )
    return out.getvalue().encode("utf-8-sig")


def _as_cell_text(text: str) -> str:
    """A spreadsheet runs `=1+1`, and reads `1.10` as 1.1. An apostrophe keeps either as text."""
    return text if not text or text[0].isalpha() else f"'{text}"
