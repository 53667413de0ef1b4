"""Writes down what a simulated run does and when. It has no clock, so it serves the past too."""

import random
import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from hub.parsing.decode import Json

# Not an event: the run's source drops its connection.
DISCONNECT = "~disconnect"
_CONTROLS = ("cancel", "cancel_call", "pause", "answer")
_MAX_MESSAGES = 24


class Cue(NamedTuple):
    offset_ms: int
    type: str
    payload: Json
    meta: Json
    # For a `wait_start`: the rest of the run if the answer is no, or does not come.
    if_denied: tuple["Cue", ...] = ()

    def event(self, **more_meta: Any) -> Json:
        return {"type": self.type, "payload": self.payload, "meta": self.meta | more_meta}


class Model(NamedTuple):
    name: str
    provider: str


@dataclass(frozen=True)
class Tool:
    """One call of a tool. `usual_ms` is the median of its durations."""

    name: str
    usual_ms: int
    args: Json
    result: Any
    failure_rate: float = 0.02


@dataclass
class Script:
    """Each method adds cues at `now_ms`, and moves it on by the time that they take."""

    rng: random.Random
    model: Model
    meta: Json
    now_ms: int = 0
    cues: list[Cue] = field(default_factory=list)
    ended: bool = False
    context_tokens: int = 0
    iteration: int = 0
    # The conversation so far, which each model call is sent.
    messages: list[Json] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_{self.rng.getrandbits(48):012x}"

    def emit(self, type: str, /, **payload: Any) -> None:
        self.cues.append(Cue(self.now_ms, type, payload, self.meta))

    def pause(self, ms: float) -> None:
        self.now_ms += round(ms)

    def begin(self, prompt: str, **meta: Any) -> None:
        self.meta = {**self.meta, "runId": self.new_id("run"), **meta}
        self.context_tokens, self.iteration = self.rng.randint(1_800, 7_000), 0
        self.messages = [{"role": "user", "content": prompt}]
        self.emit("run_start", controls=_CONTROLS)
        self.emit("turn_start", userPrompt=prompt)

    def start_speaking(self, text: str, thinking: str = "") -> None:
        self.iteration += 1
        sent = {
            "system": f"You are the {self.meta['agent']}. Check before you act, and be brief.",
            # A long conversation keeps its prompt and its end, as real agents do.
            "messages": [self.messages[0], *self.messages[1:][-_MAX_MESSAGES:]],
            "tools": self.tools,
            "parameters": {"temperature": 0.2, "max_tokens": 4096},
        }
        name, provider = self.model
        self.emit("llm_start", model=name, provider=provider, iteration=self.iteration, input=sent)
        self.messages.append({"role": "assistant", "content": text})
        self.pause(self.rng.uniform(250, 700))
        self.stream(thinking, thinking=True)
        self.stream(text)

    def stream(self, text: str, *, thinking: bool = False) -> None:
        for payload in _tokens(text, thinking):
            self.cues.append(Cue(self.now_ms, "token", payload, self.meta))
            self.now_ms += 40 + int(80 * self.rng.random())

    def stop_speaking(self, text: str, reason: str = "tool_use") -> None:
        output = len(text) // 4 + self.rng.randint(30, 120)
        cached = self.context_tokens * 3 // 4 if self.iteration > 1 else 0
        usage = {"input": self.context_tokens, "output": output, "cacheRead": cached}
        self.emit("llm_end", usage=usage, stopReason=reason)
        self.context_tokens += output + self.rng.randint(400, 2_500)

    def say(self, text: str, thinking: str = "") -> None:
        self.start_speaking(text, thinking)
        self.stop_speaking(thinking + text)

    def start_tool(self, name: str, args: Json, **extra: Any) -> str:
        call_id = self.new_id("call")
        self.emit("tool_start", toolCallId=call_id, toolName=name, args=args, **extra)
        asked = {"id": call_id, "name": name, "args": args}
        self.messages.append({"role": "assistant", "content": "", "toolCalls": [asked]})
        return call_id

    def end_tool(self, call_id: str, after_ms: float, **payload: Any) -> None:
        self.pause(after_ms)
        self.emit("tool_end", toolCallId=call_id, **payload)
        content = str(payload.get("error") or payload.get("result"))
        self.messages.append({"role": "tool", "toolCallId": call_id, "content": content})

    def ask(self, ask: str, reason: str, usual_answer: str, if_denied: str, **more: Any) -> None:
        """Wait for a person. The script goes on as if they had agreed, as they do in the past."""
        denied = replace(self, cues=[], messages=[*self.messages])
        denied.answer(if_denied)
        denied.end()
        wait = {"waitId": self.new_id("wait"), "ask": ask, "reason": reason, **more}
        self.cues.append(Cue(self.now_ms, "wait_start", wait, self.meta, tuple(denied.cues)))
        self.pause(self.rng.uniform(10_000, 40_000))
        self.emit("wait_end", waitId=wait["waitId"], answer=usual_answer)

    def use(self, *tools: Tool, **extra: Any) -> None:
        """Call the tools at once, and wait for them all."""
        started_ms = last_ms = self.now_ms
        for tool in tools:
            self.now_ms = started_ms
            call_id = self.start_tool(tool.name, tool.args, **extra)
            took_ms = tool.usual_ms * min(self.rng.lognormvariate(0, 0.4), 2.5)
            if self.rng.random() < tool.failure_rate:
                self.end_tool(call_id, took_ms, error=self.rng.choice(_TOOL_ERRORS))
            else:
                self.end_tool(call_id, took_ms, result=tool.result)
            last_ms = max(last_ms, self.now_ms)
        self.now_ms = last_ms + 30

    def answer(self, text: str) -> None:
        self.start_speaking(text)
        self.stop_speaking(text, "end_turn")
        self.emit("turn_end", finalContent=text)

    def end(self, status: str = "completed", outcome: str | None = None) -> None:
        self.emit("run_end", status=status, outcome=outcome)
        self.ended = True


_TOOL_ERRORS = ("429 Too Many Requests", "Connection reset by peer", "503 Service Unavailable")


@cache
def _tokens(text: str, thinking: bool) -> list[Json]:
    return [{"content": word, "thinking": thinking} for word in re.findall(r"\s*\S+", text)]
