"""One simulated agent: plays the cues of its jobs in time, and obeys commands and blocks."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from hub.demo import obstacles, outage
from hub.demo.script import Cue
from hub.parsing.decode import Json
from hub.wire.block_index import BlockIndex
from hub.wire.blocks import HeldBlock

# A wait that gets no answer in this time counts as denied.
ANSWER_WITHIN_MS = 100_000
_REACTION_MS = 300
_CALL_STARTS = ("llm_start", "tool_start")
_RUN_ENDS = ("run_end", "error.fatal")


class Agent:
    """`take` and `obey` give the cues to send now. Either may change `next_ms`."""

    def __init__(self, source: str, start_ms: int, jobs: Iterator[tuple[int, list[Cue]]]) -> None:
        """`jobs` gives each job's cues, with the time to rest before it."""
        self.source, self._jobs = source, jobs
        self.blocks = BlockIndex((), source, 0)
        self._cues: deque[Cue] = deque()
        # The time from which the cues' offsets count, or with no cues, when the last job ended.
        self._zero_ms: float = start_ms
        # The meta of each run that has started and not ended.
        self._runs: dict[str, Json] = {}
        # Runs that were stopped with their parent. Their own `cancel` may still be on its way.
        self._stopped: deque[str] = deque(maxlen=8)
        # The `wait_start` that it is held at: a pause, an approval or a question.
        self._held: Cue | None = None
        self._held_until_ms = math.inf
        # The `pause` that each run is to obey at its next call.
        self._pauses: dict[str, Json] = {}
        # The start of the call that it has come to last. No call is asked about twice.
        self._call: Cue | None = None

    @property
    def next_ms(self) -> float:
        if self._held is not None:
            return self._held_until_ms
        return self._zero_ms + (self._cues[0].offset_ms if self._cues else 0)

    def knows(self, run_id: str) -> bool:
        return run_id in self._runs or run_id in self._stopped

    def take(self) -> list[Cue]:
        """What is due at `next_ms`."""
        now_ms = self.next_ms
        if self._held is not None:
            return self._end_wait(now_ms, None, "Nobody answered in time", go_on=False)
        if not self._cues:
            rest_ms, cues = next(self._jobs)
            self._zero_ms, self._cues = now_ms + rest_ms, deque(cues)
            self._pauses = {}
            return []
        cue = self._cues[0]
        run_id = cue.meta["runId"]
        if cue.type in _CALL_STARTS and (pause := self._pauses.pop(run_id, None)):
            self._held = _cue(
                "wait_start", cue.meta, waitId=f"pause-{pause['id']}", reason="Paused"
            )
            self._held_until_ms = math.inf
            return [self._held, _result(pause)]
        self._cues.popleft()
        if cue.type in _CALL_STARTS:
            return self._start_call(cue, now_ms)
        if cue.type == "run_start":
            # A new run of its own replaces one that it has dropped.
            self._runs = (self._runs if "parentRunId" in cue.meta else {}) | {run_id: cue.meta}
        elif cue.type in _RUN_ENDS:
            del self._runs[run_id]
        elif cue.type == "wait_start":
            self._held, self._held_until_ms = cue, now_ms + ANSWER_WITHIN_MS
        if not self._cues:
            self._zero_ms = now_ms
        return [cue]

    def _start_call(self, start: Cue, now_ms: float) -> list[Cue]:
        is_new, self._call = start is not self._call, start
        block = self._block(start, now_ms)
        if block and block.effect != "ask":
            end, *rest = obstacles.denied(start, block, self._cues)
            self._cues = deque(rest)
            return [start, end]
        # A call that needs approval anyway is asked about once.
        if block and is_new and self._cues[0].payload.get("ask") != "approval":
            wait = obstacles.approval(start, block, self._cues)
            if start.type == "llm_start":
                # A tool call is reported while it waits, but a model call only once it is sent.
                self._cues.extendleft(reversed([*wait, start]))
                return []
            self._cues.extendleft(reversed(wait))
        elif error := outage.failure(start.payload.get("model", ""), now_ms):
            self._cues = deque(obstacles.failed(start, error))
        return [start]

    def _block(self, start: Cue, now_ms: float) -> HeldBlock | None:
        kind = "tool" if start.type == "tool_start" else "model"
        agent, labels = start.meta["agent"], start.meta["labels"]
        return self.blocks.find(kind, obstacles.name_of(start), agent, labels, now_ms / 1000)

    def obey(self, command: Json, now_ms: float) -> list[Cue]:
        action, run_id = command["action"], command["runId"]
        if run_id not in self._runs:
            return [_result(command, None if action == "cancel" else "the run has ended")]
        held = self._held if self._held and self._held.meta["runId"] == run_id else None
        is_paused = held is not None and "ask" not in held.payload
        match action:
            case "cancel":
                return [_result(command), *self._cancel(run_id, now_ms)]
            case "cancel_call":
                return self._cancel_call(command, now_ms)
            case "pause" if is_paused or run_id in self._pauses:
                return [_result(command, "it is already paused, or about to be")]
            case "pause":
                self._pauses[run_id] = command
                return []
            case "resume" if pause := self._pauses.pop(run_id, None):
                return [_result(pause, "it was resumed before it had paused"), _result(command)]
            case "resume" if is_paused:
                return [_result(command), *self._end_wait(now_ms, None, None, go_on=True)]
            case "resume":
                return [_result(command, "the run is not paused")]
        if held is None or is_paused or held.payload["waitId"] != command["waitId"]:
            return [_result(command, "that wait takes no answer")]
        expected = "approve" if held.payload["ask"] == "approval" else "answer"
        if action not in (expected, "deny"):
            return [_result(command, f"this wait takes {expected} or deny")]
        answer = {"approve": "approved", "deny": "denied"}.get(action, command["text"])
        why = command["text"] or "An operator denied it"
        go_on = action == expected
        if go_on and self._call and "toolCallId" in held.payload:
            # A block may have been set while the call waited.
            block = self._block(self._call, now_ms)
            if block and block.effect != "ask":
                go_on, why = False, obstacles.why(block)
        return [_result(command), *self._end_wait(now_ms, answer, why, go_on=go_on)]

    def _end_wait(
        self, now_ms: float, answer: str | None, why_not: str | None, *, go_on: bool
    ) -> list[Cue]:
        assert self._held is not None
        wait, self._held = self._held, None
        ids = {key: wait.payload.get(key) for key in ("waitId", "toolCallId")}
        said = [_cue("wait_end", wait.meta, **ids, answer=answer)]
        if "ask" in wait.payload:
            # The script's own end of the wait, which only the past uses.
            self._cues.popleft()
        if not go_on:
            self._cues = deque(wait.if_denied)
            if call_id := ids["toolCallId"]:
                ending = {"toolCallId": call_id, "denied": True, "error": why_not}
                said.append(_cue("tool_end", wait.meta, **ending))
        self._go_on(now_ms)
        return said

    def _cancel(self, run_id: str, now_ms: float) -> list[Cue]:
        meta = self._runs[run_id]
        if call_id := meta.get("parentToolCallId"):
            parent = self._runs[meta["parentRunId"]]
            return self._give_up(parent, call_id, "The sub-agent was stopped", now_ms)
        self._cues.clear()
        said = self._stop(list(reversed(self._runs)))
        self._go_on(now_ms)
        return said

    def _cancel_call(self, command: Json, now_ms: float) -> list[Cue]:
        call_id = command["toolCallId"]
        if self._held is not None and self._held.payload.get("toolCallId") == call_id:
            return [_result(command, "the call has not started; deny it instead")]
        if not any(cue.payload.get("toolCallId") == call_id for cue in self._cues):
            return [_result(command, "the call has ended")]
        meta = self._runs[command["runId"]]
        return [_result(command), *self._give_up(meta, call_id, "An operator gave it up", now_ms)]

    def _give_up(self, meta: Json, call_id: str, error: str, now_ms: float) -> list[Cue]:
        """End a call now, with any sub-agent that it started, and go on to what follows it."""
        self._cues = deque(
            cue
            for cue in self._cues
            if call_id not in (cue.payload.get("toolCallId"), cue.meta.get("parentToolCallId"))
        )
        said = self._stop(
            [id for id, m in self._runs.items() if m.get("parentToolCallId") == call_id]
        )
        self._go_on(now_ms)
        return [*said, _cue("tool_end", meta, toolCallId=call_id, error=error)]

    def _stop(self, run_ids: list[str]) -> list[Cue]:
        self._stopped += run_ids
        if self._held is not None and self._held.meta["runId"] in run_ids:
            self._held = None
        ending = {"status": "cancelled", "outcome": "Stopped by an operator"}
        return [_cue("run_end", self._runs.pop(id), **ending) for id in run_ids]

    def _go_on(self, now_ms: float) -> None:
        self._zero_ms = now_ms + _REACTION_MS - (self._cues[0].offset_ms if self._cues else 0)


def _cue(type: str, meta: Json, /, **payload: Any) -> Cue:
    return Cue(0, type, payload, meta)


def _result(command: Json, refusal: str | None = None) -> Cue:
    status = "refused" if refusal else "applied"
    meta = {"runId": command["runId"]}
    return _cue("command_result", meta, commandId=command["id"], status=status, reason=refusal)
