"""Ended spans to native events, one trace at a time.

Spans are exported as they end, so a call usually arrives before the agent that made it, and
often in an earlier request. Nothing is held back for that. Such a call opens a provisional run,
shared with the calls that name the same agent, and the agent's span adopts that run when it comes.
A span that the trace already knows gives no events, so a retried export counts once.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

import msgspec

from hub.spans import duplicates
from hub.spans.duplicates import SeenCall
from hub.spans.reading import Json, Role, Span

# A retry repeats a recent export, so older spans can be forgotten.
_MAX_EARLIER_SPANS = 1024
_MAX_PROVISIONAL_RUNS = 256
_MAX_EXPORTS = 2000
_MAX_ORPHANS = 10_000
_MAX_HELD_CALLS = 1000
_MAX_NAME_CHARS = 200
# Also ends the walk when parent ids form a loop.
_MAX_DEPTH = 100


class _Node(msgspec.Struct, array_like=True):
    """What is remembered of a span."""

    parent_id: str | None
    role: Role
    # The span after which its run is named.
    run: str | None = None
    call_id: str | None = None
    # True for an agent that is not yet tied to what started it.
    unlinked: bool = False
    # An agent's own name, or the one that a step gives to the agent above it.
    name: str | None = None
    # True for a tool call that awaits approval, so that its run does not end.
    waits: bool = False


class _Provisional(msgspec.Struct, array_like=True):
    run: str
    agent_key: str | None
    in_turn: bool


class Trace(msgspec.Struct):
    """What earlier exports said about one trace. This is saved state."""

    nodes: dict[str, _Node] = {}
    provisional: list[_Provisional] = []
    recent_calls: list[SeenCall] = []
    # Digests of its exports. They outlast `nodes`, since a file may be sent again from its start.
    exports: list[str] = []
    # The runs of forgotten agents, by the span above them that has yet to arrive.
    orphans: dict[str, list[str]] = {}

    def lineage(self, span_id: str | None) -> Iterator[tuple[str, _Node]]:
        """A span and its ancestors, as far as they have arrived."""
        for _ in range(_MAX_DEPTH):
            if span_id is None or (node := self.nodes.get(span_id)) is None:
                return
            yield span_id, node
            span_id = node.parent_id

    def owner(self, span_id: str) -> str | None:
        """The nearest agent, else the root: the span that stands for this one's run."""
        for _ in range(_MAX_DEPTH):
            node = self.nodes.get(span_id)
            if node is None:
                return None
            if node.role == "agent" or node.parent_id is None:
                return span_id
            span_id = node.parent_id
        return None


class HeldCalls(msgspec.Struct):
    """A source's tool calls that await approval. Each goes on in a new trace, under its own id."""

    run_by_call_id: dict[str, str] = {}


def translate(
    spans: list[Span], trace: Trace, held: HeldCalls | None = None
) -> list[tuple[Span, Json]] | None:
    """Each event with the span that caused it. Updates the state, or gives None if none is new."""
    ids = "".join([span.span_id for span in spans])
    digest = hashlib.blake2b(ids.encode(), digest_size=6).hexdigest()
    if digest in trace.exports:
        return None
    events = _Translator(trace, spans, held or HeldCalls()).events()
    if events is not None:
        trace.exports = [*trace.exports[1 - _MAX_EXPORTS :], digest]
    return events


class _Translator:
    def __init__(self, trace: Trace, spans: Iterable[Span], held: HeldCalls) -> None:
        self._trace, self._held = trace, held.run_by_call_id
        self._events: list[tuple[Span, Json]] = []
        # The runs that these spans end, each with the span that ends it.
        self._ending: dict[str, Span] = {}
        self._in_turn = {run.run for run in trace.provisional if run.in_turn}
        self._provisional: dict[str, _Provisional] = {}
        self._new = self._admit({s.span_id: s for s in spans if s.span_id not in trace.nodes})
        # By span id, the agents that their steps have named.
        self._names = {
            node.parent_id: node.name
            for node in reversed(trace.nodes.values())
            if node.role == "other" and node.name
        }
        self._names_to_come = [name for id, name in self._names.items() if id not in trace.nodes]

    def _admit(self, unseen: dict[str, Span]) -> dict[str, Span]:
        """Keep agents, calls and their ancestors. Other spans, such as queries, are dropped."""
        nodes = self._trace.nodes
        wanted = [span_id for span_id, span in unseen.items() if _matters(span)]
        wanted += self._trace.orphans
        wanted += [node.parent_id for node in nodes.values() if node.parent_id]
        new = {}
        for span_id in wanted:
            span = unseen.pop(span_id, None)
            if span is None:
                continue
            new[span_id] = span
            is_agent = span.role == "agent"
            name = span.agent_name if is_agent else span.agent_above
            node = nodes[span_id] = _Node(span.parent_id, span.role, unlinked=is_agent)
            node.name, node.waits = name and name[:_MAX_NAME_CHARS], span.awaits_approval
            if span.parent_id in unseen:
                wanted.append(span.parent_id)
        return new

    def events(self) -> list[tuple[Span, Json]] | None:
        if not self._new:
            return None
        spans = sorted(self._new.values(), key=attrgetter("start_ns"))
        owners = [span for span in spans if span.role == "agent" or span.parent_id is None]
        owners.sort(key=lambda span: -len(list(self._trace.lineage(span.span_id))))
        if self._held:
            self._resume(spans)
        self._adopt(owners)
        # Two instrumentations may both trace a model call. The inner span comes first, and counts.
        doubled = {node.parent_id for node in self._trace.nodes.values() if node.role == "llm"}
        calls = [
            s for s in spans if s.role == "tool" or (s.role == "llm" and s.span_id not in doubled)
        ]
        calls = [span.within(self._new.get(span.parent_id or "")) for span in calls]
        calls, late_usage = self._without_duplicates(calls)
        runs = [self._place(span) for span in calls]
        self._provisional = {run.run: run for run in self._trace.provisional}
        prompts: dict[str, str] = {}
        for span, run in zip(calls, runs, strict=True):
            if span.role == "llm" and run not in prompts and (prompt := span.prompt()):
                prompts[run] = prompt
        wrappers = self._merge_wrappers(owners)
        for span in reversed(owners):
            if span.span_id not in wrappers:
                self._start(span, prompts)
            elif span.failed:
                self._ending[wrappers[span.span_id]] = span
        for span, run in zip(calls, runs, strict=True):
            self._call(span, run, prompts)
        for span, first_id in late_usage:
            if (first := self._trace.nodes.get(first_id)) and first.run:
                self._emit(span, span.llm_update(span.meta(_run_id(span, first.run)), first_id))
        self._link_earlier_agents(spans[-1])
        # Children first: a parent that fails would take them with it.
        waiting = {node.run for node in self._trace.nodes.values() if node.waits}
        for run, span in sorted(self._ending.items(), key=lambda item: item[1].start_ns)[::-1]:
            if span.failed or run not in waiting:
                self._emit(span, *span.run_end(span.meta(_run_id(span, run))))
        self._forget(keep=len(spans) + _MAX_EARLIER_SPANS)
        return self._events

    def _forget(self, keep: int) -> None:
        trace = self._trace
        nodes = list(trace.nodes.items())
        room = _MAX_ORPHANS - sum(map(len, trace.orphans.values()))
        for span_id, node in nodes[:-keep]:
            if node.unlinked and node.run and room > 0:
                *_, (_, top) = trace.lineage(span_id)
                if top.parent_id:
                    trace.orphans.setdefault(top.parent_id, []).append(node.run)
                    room -= 1
        trace.nodes = dict(nodes[-keep:])
        del trace.provisional[:-_MAX_PROVISIONAL_RUNS]
        for call_id in list(self._held)[:-_MAX_HELD_CALLS]:
            del self._held[call_id]

    def _resume(self, spans: list[Span]) -> None:
        """A call that was held back has been answered, so its run goes on in this trace."""
        trace = self._trace
        for span in spans:
            run = self._held.pop(span.call_id, None) if span.may_have_waited else None
            if run is None:
                continue
            trace.nodes[span.span_id].run = run
            if all(other.run != run for other in trace.provisional):
                trace.provisional.append(_Provisional(run, span.agent_key, in_turn=False))

    def _merge_wrappers(self, owners: list[Span]) -> dict[str, str]:
        """A workflow that only wraps an agent of its name is that agent's run. Gives those runs."""
        nodes, wrappers = self._trace.nodes, {}
        workflows = {span.span_id for span in owners if span.is_workflow}
        for node in nodes.values() if workflows else ():
            outer_id = node.parent_id or ""
            if outer_id in workflows and node.role == "agent" and node.run:
                outer = nodes[outer_id]
                if outer.name == node.name and outer.run == outer_id:
                    outer.run = wrappers[outer_id] = node.run
        return wrappers

    def _adopt(self, owners: list[Span]) -> None:
        """Give each provisional run to the deepest span that is above all of its calls."""
        trace = self._trace
        above: dict[str | None, set[str]] = {}
        provisional_runs = {run.run for run in trace.provisional}
        for span_id, node in trace.nodes.items():
            if node.run in provisional_runs and owners:
                ancestors = {ancestor_id for ancestor_id, _ in trace.lineage(span_id)}
                above[node.run] = above.get(node.run, ancestors) & ancestors
        under: dict[str, list[_Provisional]] = {}
        for run in trace.provisional:
            for ancestor_id in above.get(run.run, ()):
                under.setdefault(ancestor_id, []).append(run)
        for span in owners:
            below = [run for run in under.get(span.span_id, ()) if run.run not in self._ending]
            below.sort(key=lambda run: run.agent_key != span.agent_key)
            for run in below:
                self._ending[run.run] = span
            if below or span.role != "other":
                trace.nodes[span.span_id].run = below[0].run if below else span.span_id
        trace.provisional = [run for run in trace.provisional if run.run not in self._ending]

    def _place(self, span: Span) -> str:
        trace = self._trace
        if owner_id := trace.owner(span.span_id):
            owner = trace.nodes[owner_id]
            run = owner.run = owner.run or owner_id
        else:
            run = self._provisional_run(span)
        node = trace.nodes[span.span_id]
        node.run, node.call_id = run, span.call_id if span.role == "tool" else None
        return run

    def _provisional_run(self, span: Span) -> str:
        runs, key = self._trace.provisional, span.agent_key or self._named_by_steps(span)
        for run in runs[-_MAX_PROVISIONAL_RUNS:]:
            if run.agent_key == key:
                return run.run
        runs.append(_Provisional(span.span_id, key, in_turn=False))
        return span.span_id

    def _named_by_steps(self, call: Span) -> str | None:
        """The agent that makes a call, if that agent's span is still to come."""
        if not self._names_to_come:
            return None
        *_, (_, top) = self._trace.lineage(call.span_id)
        only = self._names_to_come[0] if len(self._names_to_come) == 1 else None
        return self._names.get(top.parent_id, only)

    def _start(self, span: Span, prompts: dict[str, str]) -> None:
        if (run := self._trace.nodes[span.span_id].run) is None:
            return
        meta = span.meta(_run_id(span, run))
        meta["agent"] = meta["agent"] or self._names.get(span.span_id)
        start = span.run_start(meta | self._link(span, span.span_id))
        self._emit(span, start)
        if run not in self._in_turn:
            self._in_turn.add(run)
            self._emit(span, span.turn_start(meta, span.prompt() or prompts.get(run)))
        self._ending[run] = span

    def _call(self, span: Span, run: str, prompts: dict[str, str]) -> None:
        meta = span.meta(_run_id(span, run))
        # A call that names an agent has that agent's span still to come, so the run is at work.
        # Without that, nothing may ever come, and an idle run completes by itself.
        provisional = self._provisional.get(run)
        is_named = provisional is not None and provisional.agent_key is not None
        if provisional and is_named and not (provisional.in_turn or span.ends_before_prompt):
            provisional.in_turn = True
            meta["agent"] = meta["agent"] or self._named_by_steps(span)
            self._emit(span, span.turn_start(meta, prompts.get(run)))
        # Each end follows its start at once, so calls that share an id cannot replace each other.
        if span.awaits_approval:
            self._held[span.call_id] = meta["runId"]
            self._emit(span, *span.held_for_approval(meta))
        elif span.was_interrupted:
            # With no end, it is interrupted here too, as its turn or its run ends.
            is_tool = span.role == "tool"
            self._emit(
                span, span.tool_start(meta, span.call_id) if is_tool else span.llm_start(meta)
            )
        elif span.role == "tool":
            call_id = span.call_id
            self._emit(span, span.tool_start(meta, call_id), span.tool_end(meta, call_id))
        else:
            end = span.llm_end(meta)
            if span.usage is None:
                end["payload"]["provisional"] = True
            self._emit(span, span.llm_start(meta), end)

    def _without_duplicates(self, calls: list[Span]) -> tuple[list[Span], list[tuple[Span, str]]]:
        """The calls that count; and those that only give usage, each with the call that gets it."""
        kept = {span.span_id: span for span in calls}
        late = []
        for span in calls:
            first = duplicates.pair(span, self._trace.recent_calls) if span.role == "llm" else None
            if first is None:
                continue
            adds_usage = span.usage is not None and not first.tokens
            del kept[span.span_id]
            adds_id = span.response_id is not None and not first.response
            earlier = kept.get(first.span_id)
            if earlier is not None and (adds_usage or adds_id):
                merged = {**earlier.attributes, **span.attributes}
                kept[first.span_id] = replace(earlier, attributes=merged)
            elif adds_usage:
                late.append((span, first.span_id))
        return list(kept.values()), late

    def _link(self, span: Span, agent_id: str) -> Json:
        """The meta that ties an agent to the call or the run above it, once that has arrived."""
        agent = self._trace.nodes[agent_id]
        link = self._link_under(span, agent.parent_id, agent.run)
        agent.unlinked = not link
        return link

    def _link_under(self, span: Span, parent_id: str | None, run: str | None) -> Json:
        for _, node in self._trace.lineage(parent_id):
            if node.run and node.run != run:
                return {"parentRunId": _run_id(span, node.run), "parentToolCallId": node.call_id}
        return {}

    def _link_earlier_agents(self, cause: Span) -> None:
        trace, links = self._trace, {}
        for agent_id, node in trace.nodes.items():
            if node.unlinked and node.run and (link := self._link(cause, agent_id)):
                links[node.run] = link
        for parent_id in list(trace.orphans):
            if link := self._link_under(cause, parent_id, None):
                links |= dict.fromkeys(trace.orphans.pop(parent_id), link)
        for run, link in links.items():
            meta = {"runId": _run_id(cause, run), "concurrent": True, **link}
            self._emit(cause, {"type": "run_start", "payload": {}, "meta": meta})

    def _emit(self, cause: Span, *events: Json) -> None:
        for event in events:
            self._events.append((cause, event))


def _matters(span: Span) -> bool:
    return span.role != "other" or span.agent_above is not None


def _run_id(span: Span, run: str) -> str:
    """A run that began in another trace is known by its whole id."""
    return run if "-" in run else f"{span.trace_id}-{run}"
