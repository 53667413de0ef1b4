"""Ended spans to native events, one trace at a time.

Spans are exported as they end, so a call usually arrives before the agent that made it, and
often in an earlier request. Nothing is held back for that. Such a call opens a provisional run,
shared with the calls that name the same agent, and the agent's span adopts that run when it comes.
A span that the trace already knows gives no events, so a retried export counts once.
"""

from collections.abc import Iterable, Iterator

import msgspec

from hub.spans.reading import Json, Role, Span

# A retry repeats a recent export, so older spans can be forgotten.
_MAX_EARLIER_SPANS = 1024
_MAX_PROVISIONAL_RUNS = 256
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


class _Provisional(msgspec.Struct, array_like=True):
    run: str
    agent_key: str | None
    in_turn: bool


class Trace(msgspec.Struct):
    """What earlier exports said about one trace. This is saved state."""

    nodes: dict[str, _Node] = {}
    provisional: list[_Provisional] = []

    def lineage(self, span_id: str | None) -> Iterator[tuple[str, _Node]]:
        """A span and its ancestors, as far as they have arrived."""
        for _ in range(_MAX_DEPTH):
            if span_id is None or (node := self.nodes.get(span_id)) is None:
                return
            yield span_id, node
            span_id = node.parent_id

    def owner(self, span_id: str) -> str | None:
        """The nearest agent, else the root: the span that stands for this one's run."""
        for ancestor_id, node in self.lineage(span_id):
            if node.role == "agent" or node.parent_id is None:
                return ancestor_id
        return None


def translate(spans: Iterable[Span], trace: Trace) -> list[tuple[Span, Json]] | None:
    """Each event with the span that caused it. Updates `trace`, or gives None if nothing is new."""
    return _Translator(trace, spans).events()


class _Translator:
    def __init__(self, trace: Trace, spans: Iterable[Span]) -> None:
        self._trace = trace
        self._events: list[tuple[Span, Json]] = []
        # The runs that these spans end, each with the span that ends it.
        self._ending: dict[str, Span] = {}
        self._in_turn = {run.run for run in trace.provisional if run.in_turn}
        self._provisional: dict[str, _Provisional] = {}
        self._new = self._admit({s.span_id: s for s in spans if s.span_id not in trace.nodes})

    def _admit(self, unseen: dict[str, Span]) -> dict[str, Span]:
        """Keep agents, calls and their ancestors. Other spans, such as queries, are dropped."""
        nodes = self._trace.nodes
        wanted = [span_id for span_id, span in unseen.items() if span.role != "other"]
        wanted += [node.parent_id for node in nodes.values() if node.parent_id]
        new = {}
        for span_id in wanted:
            if span := unseen.pop(span_id, None):
                new[span_id] = span
                nodes[span_id] = _Node(span.parent_id, span.role, unlinked=span.role == "agent")
                wanted += [span.parent_id] if span.parent_id else []
        return new

    def events(self) -> list[tuple[Span, Json]] | None:
        if not self._new:
            return None
        spans = sorted(self._new.values(), key=lambda span: span.start_ns)
        owners = [span for span in spans if self._trace.owner(span.span_id) == span.span_id]
        owners.sort(key=lambda span: -len(list(self._trace.lineage(span.span_id))))
        self._adopt(owners)
        # Two instrumentations may both trace a model call. The inner span comes first, and counts.
        doubled = {node.parent_id for node in self._trace.nodes.values() if node.role == "llm"}
        calls = [
            s for s in spans if s.role == "tool" or (s.role == "llm" and s.span_id not in doubled)
        ]
        calls = [span.within(self._new.get(span.parent_id or "")) for span in calls]
        runs = [self._place(span) for span in calls]
        self._provisional = {run.run: run for run in self._trace.provisional}
        prompts = {
            run: prompt
            for span, run in zip(reversed(calls), reversed(runs), strict=True)
            if (prompt := span.prompt())
        }
        for span in reversed(owners):
            self._start(span, prompts)
        for span, run in zip(calls, runs, strict=True):
            self._call(span, run, prompts)
        self._link_earlier_agents(spans[0])
        # Children first: a parent that fails would take them with it.
        for run, span in sorted(self._ending.items(), key=lambda item: item[1].start_ns)[::-1]:
            self._emit(span, *span.run_end(span.meta(_run_id(span, run))))
        trace = self._trace
        trace.nodes = dict(list(trace.nodes.items())[-(len(spans) + _MAX_EARLIER_SPANS) :])
        del trace.provisional[:-_MAX_PROVISIONAL_RUNS]
        return self._events

    def _adopt(self, owners: list[Span]) -> None:
        """Give each provisional run to the deepest span that is above all of its calls."""
        trace = self._trace
        above: dict[str | None, set[str]] = {}
        provisional_runs = {run.run for run in trace.provisional}
        for span_id, node in trace.nodes.items():
            if owners and node.run in provisional_runs:
                ancestors = {ancestor_id for ancestor_id, _ in trace.lineage(span_id)}
                above[node.run] = above.get(node.run, ancestors) & ancestors
        for span in owners:
            below = [run for run in trace.provisional if span.span_id in above.get(run.run, ())]
            below.sort(key=lambda run: run.agent_key != span.agent_key)
            for run in below:
                trace.provisional.remove(run)
                self._ending[run.run] = span
            if below or span.role != "other":
                trace.nodes[span.span_id].run = below[0].run if below else span.span_id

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
        runs, key = self._trace.provisional, span.agent_key
        for run in runs[-_MAX_PROVISIONAL_RUNS:]:
            if run.agent_key == key:
                return run.run
        runs.append(_Provisional(span.span_id, key, in_turn=False))
        return span.span_id

    def _start(self, span: Span, prompts: dict[str, str]) -> None:
        if (run := self._trace.nodes[span.span_id].run) is None:
            return
        meta = span.meta(_run_id(span, run))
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
        if provisional and span.agent_key and not (provisional.in_turn or span.ends_before_prompt):
            provisional.in_turn = True
            self._emit(span, span.turn_start(meta, prompts.get(run)))
        # Each end follows its start at once, so calls that share an id cannot replace each other.
        if span.role == "tool":
            self._emit(span, span.tool_start(meta, span.call_id), span.tool_end(meta, span.call_id))
        else:
            self._emit(span, span.llm_start(meta), span.llm_end(meta))

    def _link(self, span: Span, agent_id: str) -> Json:
        """The meta that ties an agent to the call or the run above it, once that has arrived."""
        agent = self._trace.nodes[agent_id]
        for _, node in self._trace.lineage(agent.parent_id):
            if node.run and node.run != agent.run:
                agent.unlinked = False
                return {"parentRunId": _run_id(span, node.run), "parentToolCallId": node.call_id}
        return {}

    def _link_earlier_agents(self, cause: Span) -> None:
        for agent_id, node in self._trace.nodes.items():
            if node.unlinked and node.run and (link := self._link(cause, agent_id)):
                meta = {"runId": _run_id(cause, node.run), "concurrent": True, **link}
                self._emit(cause, {"type": "run_start", "payload": {}, "meta": meta})

    def _emit(self, cause: Span, *events: Json) -> None:
        self._events += [(cause, event) for event in events]


def _run_id(span: Span, run: str) -> str:
    return f"{span.trace_id}-{run}"
