"""Cost and tokens over many runs, as readers see them."""

from hub.wire.base import Number, Wire
from hub.wire.events import Usage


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
    # A run that has an ancestor in the same group is one of `sub_runs`, and is in no other count
    # here. Its cost and tokens count all the same.
    runs: int
    sub_runs: int = 0
    failed: int
    interrupted: int = 0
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
