"""Keeps a token that is limited to some sources away from the runs of all others.

Which run an event reaches depends on state, so only the fold can tell. A batch therefore carries
its token's patterns. A run counts as its host's, the source that feeds it now.
"""

from collections.abc import Sequence

from hub.engine.policy import matches
from hub.engine.runs.index import RunIndex
from hub.parsing.units import clip
from hub.wire.base import ForbiddenError
from hub.wire.events import Meta


def permits(sources: Sequence[str], source: str) -> bool:
    """`sources` are a token's patterns. With none, it has no limit."""
    return not sources or any(matches(pattern, source) for pattern in sources)


def check_source(sources: Sequence[str], source: str, what: str = "the source") -> None:
    if not permits(sources, source):
        raise ForbiddenError(
            f"{what} is {clip(source, 100)!r}, but this token is limited to {', '.join(sources)}"
        )


def permits_parent(runs: RunIndex, sources: Sequence[str], source: str, meta: Meta) -> bool:
    """Whether the parent in `source` is the token's own, or has given it its headers."""
    if not sources:
        return True
    parent = runs.find(source, meta.parent_run_id or "")
    if parent is None:
        return permits(sources, source)
    is_own = permits(sources, source) and permits(sources, parent.host)
    return is_own or meta.parent_secret in parent.secret_digests


def check_event(runs: RunIndex, sources: Sequence[str], source: str, meta: Meta) -> None:
    """Refuse an event that names another source, or a run that another source has resumed."""
    if meta.source:
        source = meta.source
        check_source(sources, source, "meta.source")
    run = runs.find(source, meta.run_id)
    if run is not None and run.host != source:
        check_source(sources, run.host, "the source that resumed this run")
    # A secret may come before the parent's word of it, so `admission.py` checks those.
    if meta.parent_run_id and not meta.parent_secret:
        source = meta.parent_source or source
        check_source(sources, source, "meta.parentSource")
        if parent := runs.find(source, meta.parent_run_id):
            check_source(sources, parent.host, "the source that resumed its parent")
