"""Histograms of calls' durations. The library's own takes two locks for each call."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric

from hub.wire.history import LlmSpan, ToolSpan

# Agents choose tool names, so only the first few become labels.
MAX_TOOLS = 50
_MAX_TOOL_CHARS = 80
_SECONDS = (0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0)
_BOUNDS = (*map(str, _SECONDS), "+Inf")


class _Series:
    def __init__(self) -> None:
        self.counts = [0] * len(_BOUNDS)
        self.seconds = 0.0


class DurationMetrics:
    def __init__(self) -> None:
        # Each by the values of its labels.
        self._tools = defaultdict[tuple[str, ...], _Series](_Series)
        self._models: dict[tuple[str, ...], _Series] = {("ok",): _Series(), ("error",): _Series()}
        self._tool_names: set[str] = set()

    def observe(self, calls: Iterable[LlmSpan | ToolSpan]) -> None:
        for call in calls:
            outcome = "error" if call.error else "ok"
            if type(call) is not ToolSpan:
                series = self._models[(outcome,)]
            elif call.tool_name in self._tool_names or self._admit(call.tool_name):
                series = self._tools[call.tool_name, outcome]
            else:
                series = self._tools["(other)", outcome]
            seconds = (call.duration_ms or 0) / 1000
            series.counts[bisect_left(_SECONDS, seconds)] += 1
            series.seconds += seconds

    def _admit(self, tool: str) -> bool:
        has_room = len(self._tool_names) < MAX_TOOLS
        if has_room and len(tool) <= _MAX_TOOL_CHARS and tool.isprintable():
            self._tool_names.add(tool)
        return tool in self._tool_names

    def read(self) -> Iterator[Metric]:
        for kind, meaning, labels, all_series in (
            ("tool", "Finished tool calls.", ["tool", "outcome"], self._tools),
            ("llm", "Finished model calls.", ["outcome"], self._models),
        ):
            name = f"livehub_{kind}_duration_seconds"
            family = HistogramMetricFamily(name, meaning, labels=labels)
            for key, series in all_series.items():
                buckets = zip(_BOUNDS, accumulate(series.counts), strict=True)
                family.add_metric(key, list(buckets), series.seconds)
            yield family
