"""Cost and tokens as a spreadsheet."""

import csv
import io

from hub.wire.usage import UsageGroup

_HEADERS = (
    *("runs", "failed", "p50Ms", "p95Ms", "llmCalls", "inputTokens", "outputTokens"),
    *("cacheReadTokens", "cacheWriteTokens", "thinkingTokens"),
    *("costUsd", "unpricedCalls", "callsWithoutUsage"),
    *("subRuns", "interrupted", "ended", "cacheWrite1hTokens"),
    *("inputAudioTokens", "outputAudioTokens", "webSearches", "costPartial"),
)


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
                *(group.sub_runs, group.interrupted, group.ended, usage.cache_write_1h or 0),
                *(usage.input_audio or 0, usage.output_audio or 0, usage.web_searches or 0),
                "true" if group.unpriced_calls else "false",
            )
        )
    return out.getvalue().encode("utf-8-sig")


def _as_cell_text(text: str) -> str:
    """A spreadsheet runs `=1+1`, and reads `1.10` as 1.1. An apostrophe keeps either as text."""
    return text if not text or text[0].isalpha() else f"'{text}"
