"""Which sources enforce a block. One counts only on its own word, from each of its processes."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from hub.engine.blocks.store import UNNAMED, fits
from hub.engine.context import FoldContext
from hub.engine.policy import matches
from hub.engine.state import Confirmed, Link, Run, Source, StoredBlock, ToolCall
from hub.parsing.units import clip
from hub.wire.blocks import (
    LABEL,
    NAMED_BY,
    UNCONFIRMED,
    Block,
    Coverage,
    Enforcement,
    NewBlock,
    kinds_covered,
)

_SILENT = "it takes no blocks: control is off, its client is older, or it only reports"
_RUNS_WITHOUT_CONTROL = "it has runs with control off"
_AWAY = "it lost its connection before it confirmed this block"
_CANNOT = {
    "deny_tool": "it cannot stop tool calls",
    "deny_model": "it cannot stop model calls",
    "ask_tool": "it cannot hold tool calls for approval",
    "ask_model": "it cannot hold model calls for approval",
}
_MAX_AGENTS = 10


class _Standing(NamedTuple):
    """What holds for all of a source's processes."""

    name: str
    version: float = 0
    enforces: frozenset[str] = frozenset()
    except_tools: frozenset[str] = frozenset()
    # Why it enforces nothing, if so.
    problem: str | None = None
    # It has runs at work, though its socket has closed.
    is_away: bool = False


def list_blocks(ctx: FoldContext, now: int, most_names: int | None = None) -> list[Block]:
    """The blocks in force, newest first."""
    blocks = ctx.blocks.in_force(now)
    sources = _standings(ctx, now) if blocks else []
    oldest = min((each.version for each in sources if not each.problem), default=0)
    excepted = sorted({tool for each in sources for tool in each.except_tools})
    # Most blocks are confirmed by all who can, and so have the same answer.
    answers: dict[object, Enforcement] = {}
    listed = []
    for block in reversed(blocks):
        about = block.matchers.get("source"), "source" in block.literal
        tools = tuple(tool for tool in excepted if fits(block, "toolName", tool))
        key = about, tools, *_needs(block), max(block.version, oldest)
        if key not in answers:
            answers[key] = _enforcement(block, sources, most_names)
        listed.append(_view(block, answers[key]))
    return listed


def describe(ctx: FoldContext, block: StoredBlock, now: int) -> Block:
    return _view(block, _enforcement(block, _standings(ctx, now)))


def live_coverage(ctx: FoldContext, new: NewBlock, now: int) -> Coverage:
    """What a block would cover of the present. History adds the recent past."""
    block = StoredBlock("", new.matchers, new.effect, "", "", now, version=0)
    runs = [run for run in ctx.state.runs.values() if _covers_run(new.matchers, run)]
    agents = Counter(run.agent for run in runs).most_common(_MAX_AGENTS)
    return Coverage(
        **asdict(_enforcement(block, _standings(ctx, now))),
        live_runs=len(runs),
        agents=[agent for agent, _ in agents],
        open_calls=sum(_open_calls(new.matchers, run) for run in runs),
        since_ms=now,
        recent_calls=0,
        recent=[],
    )


def _view(block: StoredBlock, enforcement: Enforcement) -> Block:
    return Block(
        **asdict(enforcement),
        id=block.id,
        matchers=block.matchers,
        effect=block.effect,
        comment=block.comment,
        by=block.by,
        created_at_ms=block.created_at,
        ends_at_ms=block.ends_at,
        alert_id=next(iter(block.alerts), None),
    )


def _standings(ctx: FoldContext, now: int) -> list[_Standing]:
    standings = (_standing(ctx, source, now) for _, source in sorted(ctx.state.sources.items()))
    return [standing for standing in standings if standing is not None]


def _standing(ctx: FoldContext, source: Source, now: int) -> _Standing | None:
    """None for a source that is not there."""
    if source.nodes:
        epochs = {epoch for on_node in source.epochs.values() for epoch in on_node}
        return _said_by(source, [source.socket_blocks.get(epoch) for epoch in epochs])
    hosted = ctx.runs.by_host.get(source.name, {}).values()
    running = [run for run in hosted if run.status == "running" and not run.imported]
    cut_off = {run.epoch for run in running if run.link is Link.DISCONNECTED}
    if cut_off:
        said = [source.socket_blocks.get(epoch) for epoch in cut_off]
        return _said_by(source, said)._replace(is_away=True)
    return _standing_by_posts(source, running, now - ctx.state.policy.idle_after)


def _standing_by_posts(source: Source, running: list[Run], since: int) -> _Standing | None:
    senders = source.posted_blocks
    named = [said for name, said in senders.items() if name != UNNAMED]
    recent = [said for said in named if said.at > since]
    if not (recent or running or (source.posted_at or 0) > since):
        return None
    if named:
        return _said_by(source, recent or named[-1:])
    if UNNAMED in senders and not all(run.controls for run in running):
        return _Standing(source.name, problem=_RUNS_WITHOUT_CONTROL)
    return _said_by(source, [senders.get(UNNAMED)])


def _said_by(source: Source, processes: Sequence[Confirmed | None]) -> _Standing:
    said = [each for each in processes if each is not None]
    if not said or len(said) < len(processes):
        return _Standing(source.name, problem=_SILENT)
    version = min(math.inf if each.version is None else each.version for each in said)
    enforces = frozenset.intersection(*(frozenset(each.enforces) for each in said))
    except_tools = frozenset(tool for each in said for tool in each.except_tools)
    return _Standing(source.name, version, enforces, except_tools)


def _needs(block: StoredBlock) -> list[str]:
    return [f"{block.effect}_{kind}" for kind in kinds_covered(block.matchers)]


def _enforcement(
    block: StoredBlock, sources: list[_Standing], most_names: int | None = None
) -> Enforcement:
    needs, enforcing, reasons = _needs(block), [], []
    for source in sources:
        if not fits(block, "source", source.name):
            continue
        reason = _why_not(source, block, needs)
        if reason is not None:
            reasons.append((source.name, reason))
        elif not source.is_away:
            enforcing.append(source.name)
    shown = dict(reasons[:most_names])
    return Enforcement(
        enforced_by=enforcing[:most_names],
        not_enforced_by=list(shown),
        reasons=shown,
        enforcing=len(enforcing),
        not_enforcing=len(reasons),
    )


def _why_not(source: _Standing, block: StoredBlock, needs: list[str]) -> str | None:
    if source.problem is not None:
        return source.problem
    for need in needs:
        if need not in source.enforces:
            return _CANNOT[need]
    if source.except_tools and "tool" in kinds_covered(block.matchers):
        if "*" in source.except_tools:
            return "it has tools that it cannot stop"
        for tool in sorted(source.except_tools):
            if fits(block, "toolName", tool):
                return f"it cannot stop the tool {clip(tool, 100)}"
    if source.version < block.version:
        return _AWAY if source.is_away else UNCONFIRMED
    return None


def _covers_run(matchers: dict[str, str], run: Run) -> bool:
    if run.status == "lost" or run.imported:
        return False
    for key, pattern in matchers.items():
        if key in NAMED_BY.values():
            continue
        own = {"agent": run.agent, "source": run.host}
        value = own[key] if key in own else run.labels.get(key.removeprefix(LABEL))
        if value is None or not matches(pattern, value):
            return False
    return True


def _open_calls(matchers: dict[str, str], run: Run) -> int:
    kinds, count = kinds_covered(matchers), 0
    for call in run.calls:
        kind, name = ("tool", call.name) if isinstance(call, ToolCall) else ("model", call.model)
        count += kind in kinds and matches(matchers.get(NAMED_BY[kind], "*"), name or "")
    return count
