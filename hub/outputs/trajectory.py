"""Hodoscope's trajectory format: one session as `{id, messages, metadata}`."""

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile
from operator import attrgetter, itemgetter

from hub.parsing.decode import Json, as_text
from hub.wire.history import LlmSpan, RunDetail, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import LIVE_STATUSES, RunSummary

_Step = TurnSpan | LlmSpan | ToolSpan | WaitSpan

_LONGEST_PART = 64
_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+")
# Hidden files, names that read as options, and the devices of Windows.
_UNSAFE_START = re.compile(r"[.-]|(con|prn|aux|nul|com\d|lpt\d)\.", re.IGNORECASE)
_REPLIES = {"ok": "ok", "error": "failed"}


def file_names(first: RunSummary) -> Iterator[str]:
    """Names for a session's file, safe on every platform: the best, then others if it is taken."""
    parts = _id_parts(first)
    safe = "--".join(_UNSAFE.sub("_", part)[:_LONGEST_PART] for part in parts)
    if _UNSAFE_START.match(safe):
        safe = f"_{safe}"
    if safe == "--".join(parts):
        yield f"{safe}.json"
    for attempt in count():
        identity = json.dumps([*parts, first.source, first.agent, attempt])
        yield f"{safe}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.json"


def _id_parts(first: RunSummary) -> tuple[str, str, str]:
    project = first.labels.get("project") or first.source
    return project, first.run_id, first.session_id or first.agent


class TrajectoryWriter:
    """Gives a file's text a run at a time: `add` each run, oldest first, then `finish`.

    The text is ASCII, because Hodoscope reads files in the locale's encoding.
    """

    def __init__(self, *, with_content: bool) -> None:
        self._with_content = with_content
        self._id: tuple[str, str, str] | None = None
        self._labels: dict[str, str] = {}
        self._agent = self._source = self._task = ""
        self._model = self._name = self._outcome = ""
        self._ended = True
        self._agents: dict[str, None] = {}

    def add(self, run: RunDetail) -> str:
        steps: list[_Step] = [*run.calls, *run.waits]
        prompts = [turn for turn in run.turns if turn.user_prompt]
        head = ""
        if self._id is None:
            self._id, self._agent, self._source = _id_parts(run), run.agent, run.source
            self._task = (prompts.pop(0).user_prompt if prompts else run.prompt) or ""
            opening = json.dumps({"role": "user", "content": self._task or run.agent})
            head = f'{{"id": {json.dumps("/".join(self._id))},\n"messages": [\n{opening}'
        self._labels |= run.labels
        self._name = self._name or run.name or ""
        self._model = run.model or self._model
        self._outcome = run.outcome or self._outcome
        self._ended &= run.status not in LIVE_STATUSES and run.status != "lost"
        placed = [(step.n, self._messages(step)) for step in (*steps, *prompts)]
        placed += _answers(run) if self._with_content else []
        messages = [message for _, own in sorted(placed, key=itemgetter(0)) for message in own]
        self._agents[run.agent] = None
        if run.agent != self._agent:
            for message in messages:
                if message["role"] == "assistant":
                    message["name"] = run.agent
        return head + "".join(f",\n{json.dumps(message)}" for message in messages)

    def finish(self) -> str:
        if self._id is None:
            raise ValueError("a trajectory needs at least one run")
        label = self._labels.get
        runtime = label("runtime") or label("cli") or self._source
        model_id = self._model or label("model_id", "")
        metadata = {
            "model": label("model") or model_id or runtime,
            "model_id": model_id,
            "cli": runtime,
            "role": label("role", ""),
            "agent": self._agent,
            "workflow": label("workflow") or self._name,
            "task": label("task") or self._task,
            "outcome": self._outcome or label("outcome", ""),
            "ended": self._ended,
            "project": self._id[0],
            "run": self._id[1],
        }
        others = {"agents": list(self._agents)} if len(self._agents) > 1 else {}
        return f'\n],\n"metadata": {json.dumps(metadata | others)}}}\n'

    def _messages(self, step: _Step) -> list[Json]:
        if isinstance(step, ToolSpan):
            return [_call(step), _reply(step, self._with_content)]
        if not self._with_content:
            return []
        if isinstance(step, TurnSpan):
            return [{"role": "user", "content": step.user_prompt}]
        return _exchange(step) if isinstance(step, WaitSpan) else _said(step)


def _said(call: LlmSpan) -> list[Json]:
    """In a message of its own: Hodoscope drops the text of one that has tool calls."""
    content = _with_error(call.content, call.error)
    thinking = {"thinking": call.thinking} if call.thinking else {}
    return [{"role": "assistant", "content": content, **thinking}] if content or thinking else []


def _exchange(wait: WaitSpan) -> list[Json]:
    """What a person was asked and answered, if the answer is known."""
    if wait.answer is None:
        return []
    asked = [{"role": "assistant", "content": wait.reason}] if wait.reason else []
    return [*asked, {"role": "user", "content": as_text(wait.answer)}]


def _answers(run: RunDetail) -> list[tuple[int, list[Json]]]:
    """Each turn's answer, after the last step that began in it, unless that step said the same."""
    steps: list[_Step] = [*run.calls, *run.turns, *run.waits]
    steps.sort(key=attrgetter("offset_ms", "n"))
    answers = []
    for index, turn in enumerate(steps):
        if isinstance(turn, TurnSpan) and turn.final_content:
            end = bisect_right(steps, turn.end_offset_ms or 0, index, key=attrgetter("offset_ms"))
            inside = takewhile(partial(_is_inside, turn), map(steps.__getitem__, range(index, end)))
            *_, last = turn, *inside
            if not (isinstance(last, LlmSpan) and last.content == turn.final_content):
                answers.append((last.n, [{"role": "assistant", "content": turn.final_content}]))
    return answers


def _is_inside(turn: TurnSpan, step: _Step) -> bool:
    """False for the next turn, which may begin in the instant that this one ends."""
    return step is turn or not (isinstance(step, TurnSpan) and step.offset_ms == turn.end_offset_ms)


def _with_error(text: str, error: str | None) -> str:
    return "\n\n".join(part for part in (text, error and f"Error: {error}") if part)


def _call(tool: ToolSpan) -> Json:
    arguments = tool.args
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"input": arguments}
    call = {
        "id": tool.tool_call_id,
        "type": "function",
        "function": tool.tool_name,
        "arguments": arguments,
    }
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def _reply(tool: ToolSpan, with_content: bool) -> Json:
    content = _REPLIES.get(tool.outcome or "", "")
    if with_content and tool.result is not None:
        content = _with_error(as_text(tool.result), tool.error)
    elif with_content and tool.error:
        content = tool.error
    return {"role": "tool", "tool_call_id": tool.tool_call_id, "content": content}
