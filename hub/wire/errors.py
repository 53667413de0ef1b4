"""Failed calls and runs, grouped by their cause."""

from hub.wire.base import Wire


class ErrorExample(Wire):
    run: str
    # The call's number in the run. Null if it was the run itself that failed.
    n: int | None


class ErrorGroup(Wire, kw_only=True):
    # One error may come from several tools or models, and has a group for each.
    fingerprint: str
    tool_name: str | None
    model: str | None
    # The line that says why, in the words of the example.
    message: str
    count: int
    runs: int
    # These two have the commonest first. A version is a value of the label `version`.
    agents: list[str]
    versions: list[str]
    # How many there are, listed or not.
    agent_count: int
    version_count: int
    first_at_ms: int
    last_at_ms: int
    # The first in all of history, whatever the filters.
    first_ever_at_ms: int
    # The count in each of equal steps, from the answer's `since_ms` to its `until_ms`.
    trend: list[int]
    # The latest.
    example: ErrorExample


class ErrorStats(Wire, kw_only=True):
    groups: list[ErrorGroup]
    # Over all groups, those past the limit too.
    total: int
    truncated: bool
    since_ms: int
    until_ms: int
