"""`tool_loop`: a run keeps making the same call and getting the same result.

A call that the window holds only once is new work, so repeats count from the last such call. The
same check after each of several different edits is then no loop, but a cycle of a few calls is.
"""

from collections import Counter
from hashlib import blake2b
from typing import Annotated

import msgspec

from hub.engine.alerts.rules.base import Rule, RuleOptions
from hub.engine.state import Call, Run, ToolCall
from hub.parsing import values
from hub.parsing.units import clip
from hub.wire.alerts import Alert

_canonical = msgspec.json.Encoder(order="sorted").encode


class Options(RuleOptions, kw_only=True):
    repeats: Annotated[int, values.whole(2, 1000)] = 3
    window: Annotated[int, values.whole(2, 1000)] = 30


class _Memory(msgspec.Struct):
    # The fingerprints of the run's latest tool calls: enough for the widest window that it has met.
    recent: list[str] = []
    window: int = 0
    # For each fingerprint with an alert, the repeats that raised it and its tool's window.
    loops: dict[str, tuple[int, int]] = {}


class ToolLoop(Rule[Options]):
    kind = "tool_loop"
    defaults = Options()
    per_tool = True

    def on_call_end(self, run: Run, call: Call) -> None:
        if type(call) is not ToolCall:
            return
        options, memory = self.options_for(run.agent, call.name), self.memory(run, _Memory)
        fingerprint = _fingerprint(call)
        if options.window > memory.window:
            memory.window = options.window
        memory.recent.append(fingerprint)
        del memory.recent[: -memory.window]
        if memory.loops:
            self._resolve_ended_loops(run, memory)
        if not fingerprint or memory.recent.count(fingerprint) < options.repeats:
            return
        recent = memory.recent[-options.window :]
        count = _since_new_work(recent).count(fingerprint)
        if count >= options.repeats and not self.firing(run, fingerprint):
            memory.loops[fingerprint] = count, options.window
            message = (
                f"{clip(call.name, 100)} has been called {count} times with the same arguments "
                f"and result in the last {len(recent)} calls."
            )
            evidence = {"repeats": count, "calls": len(recent)}
            self.fire(run, message, evidence, about=fingerprint, call=call)

    def _resolve_ended_loops(self, run: Run, memory: _Memory) -> None:
        for looping, (repeats, window) in list(memory.loops.items()):
            if memory.recent[-window:].count(looping) < repeats:
                del memory.loops[looping]
                self.resolve(run, "stopped repeating", looping)

    def holds(self, run: Run, alert: Alert) -> bool:
        needed = self.options_for(run.agent, alert.tool_name or "").repeats
        return bool(alert.evidence["repeats"] >= needed)


def _since_new_work(recent: list[str]) -> list[str]:
    counts = Counter(recent)
    new = [at for at, fingerprint in enumerate(recent) if fingerprint and counts[fingerprint] == 1]
    return recent[new[-1] :] if new else recent


def _fingerprint(call: ToolCall) -> str:
    """Empty for a call sent without its content: those all look alike, which proves nothing."""
    if call.args is None and call.result is None:
        return ""
    args = msgspec.json.decode(call.args) if type(call.args) is msgspec.Raw else call.args
    content = _canonical((call.name, args, call.result, call.error))
    return blake2b(content, digest_size=8).hexdigest()
