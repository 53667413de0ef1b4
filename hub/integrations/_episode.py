"""What the framework integrations share: one invocation of an agent, and its approvals."""

import functools
import json
import threading
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from hub.client import Client, Run, ToolCall, Turn
from hub.client._address import log
from hub.client._boundaries import enclosing, error_text

P = ParamSpec("P")
R = TypeVar("R")

# Tells the hub to resume whichever run of this agent and session is waiting.
ANY_WAITING = "*"
_REMEMBERED = 10_000
_PARSED_CHARS = 256 * 1024


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """A framework that changes its shapes may cost an event, but never the agent's run."""
    warned = False

    @functools.wraps(function)
    def safe(*args: P.args, **kwargs: P.kwargs) -> R | None:
        nonlocal warned
        try:
            return function(*args, **kwargs)
        except Exception:
            if not warned:
                warned = True
                log.warning("Livehub: %s failed", function.__qualname__, exc_info=True)
            return None

    return safe


def parsed(arguments: Any) -> Any:
    """A model's JSON arguments as an object, where they are valid."""
    if isinstance(arguments, str) and len(arguments) < _PARSED_CHARS:
        try:
            return json.loads(arguments)
        except (ValueError, RecursionError):
            pass
    return arguments


class PausedRuns:
    """The ids of the latest runs that were left waiting, by whatever their resumption carries."""

    def __init__(self) -> None:
        self._ids: dict[object, str] = {}
        self._lock = threading.RLock()

    def remember(self, key: object, run_id: str) -> None:
        with self._lock:
            self._ids[key] = run_id
            if len(self._ids) > _REMEMBERED:
                del self._ids[next(iter(self._ids))]

    def recall(self, key: object) -> str | None:
        with self._lock:
            return self._ids.pop(key, None)


class Episode:
    """A run with one turn. A resumed one goes on in the turn that was left open."""

    def __init__(
        self,
        client: Client,
        agent: str | None,
        *,
        runtime: str,
        labels: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        id: str | None = None,
        prompt: str | None = None,
        resumes: str | None = None,
        parent: ToolCall | None = None,
    ) -> None:
        above = parent or enclosing()
        self.run = client.run(
            agent,
            session_id=session_id,
            id=id,
            labels={"runtime": runtime, **(labels or {})},
            resumes=resumes,
            parent=above if isinstance(above, Run | ToolCall) else None,
        )
        index = next(self.run._turns)
        self._turn = Turn(self.run._line, index, prompt, resumed=resumes is not None)

    def finish(self, output: Any) -> None:
        if not self.run._ended:
            self._turn.output = output
            self._turn.end()
            self.run.end()

    def end_earlier_call(self, id: str, result: Any, error: str | None = None) -> None:
        """Close a tool call that was set aside, perhaps by another process."""
        payload = {"toolCallId": id, "result": result, "error": error_text(error)}
        self.run._line.send("tool_end", payload)
