"""One Claude Code process. Each prompt that it answers is a run, and each sub-agent a child."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from claude_agent_sdk._internal.query import Query

from hub.client import Client, Run, ToolCall
from hub.client.integration import Invocation, guarded
from hub.integrations._inputs import Json
from hub.integrations._messages import prompt
from hub.integrations.claude_agent_sdk._models import Models

_RUNTIME = "claude-agent-sdk"
_USAGE_SECONDS = 5
# Claude Code has no hook before a model call.
_ENFORCES = ("deny_tool", "ask_tool")


class Session:
    def __init__(self, client: Client, agent: str | None, query: Query) -> None:
        self._client, self._agent, self._query = client, agent, query
        self._loop = asyncio.get_running_loop()
        self._models = Models()
        self._main: Invocation | None = None
        self._sub_agents: dict[str | None, Invocation] = {}
        self._session_id: str | None = None
        # The next run's prompt, and the context that it was sent from, which has its parent.
        self._prompt: str | None = None
        self._context = copy_context()
        # The tool calls that have no result yet, by Claude Code's ids.
        self.calls: dict[str | None, ToolCall] = {}

    async def read_totals(self) -> None:
        """A session that is resumed begins with the totals that it had."""
        request = {"subtype": "get_usage", "skip_behaviors": True}
        with suppress(Exception):
            usage = await self._query._send_control_request(request, _USAGE_SECONDS)  # noqa: SLF001
            self._models.begin_at(usage["session"]["model_usage"])

    def run_of(self, agent_id: str | None) -> Run:
        return (self._sub_agents.get(agent_id) or self._open_main()).run

    def _open_main(self) -> Invocation:
        if self._main is None:
            asked, self._prompt = self._prompt, None
            stop = self._query.interrupt
            self._main = self._context.run(self._begin, self._agent, asked, stop)
        return self._main

    def _begin(
        self,
        agent: str | None,
        asked: str | None,
        stop: Callable[[], Awaitable[None]],
        parent: ToolCall | None = None,
    ) -> Invocation:
        async def try_to_stop() -> None:
            # It may have ended by itself meanwhile.
            with suppress(Exception):
                await stop()

        return Invocation(
            self._client,
            agent,
            runtime=_RUNTIME,
            session_id=self._session_id,
            prompt=asked,
            parent=parent,
            controls=("cancel", "pause"),
            on_cancel=lambda: asyncio.run_coroutine_threadsafe(try_to_stop(), self._loop),
            enforces=_ENFORCES,
        )

    @guarded
    def on_written(self, data: str) -> None:
        frame = json.loads(data)
        if frame["type"] == "user":
            self._prompt, self._context = prompt(frame["message"]), copy_context()

    @guarded
    def on_frame(self, frame: Json) -> None:
        self._session_id = frame.get("session_id") or self._session_id
        match frame.get("type"), frame.get("subtype"):
            case "system", "init":
                self._models.model = frame.get("model")
                self._open_main()
            case "system", "status" if frame.get("status") == "requesting":
                self._models.on_request(self.run_of(None))
            case "system", "task_started" if frame.get("task_type") == "local_agent":
                self._begin_sub_agent(frame)
            case "system", "task_notification":
                self._end_sub_agent(frame)
            case "stream_event", _ if not frame.get("parent_tool_use_id"):
                self._models.on_event(self.run_of(None), frame["event"])
            case "assistant", _:
                self._models.on_message(self.run_of(frame.get("agent_id")), frame)
            case "user", _:
                self._end_calls(frame["message"]["content"])
            case "result", _:
                self._end_main(frame)

    def _begin_sub_agent(self, frame: Json) -> None:
        id, parent = frame["task_id"], self.calls.get(frame.get("tool_use_id"))
        self._sub_agents[id] = self._begin(
            frame.get("subagent_type"),
            frame.get("prompt"),
            lambda: self._query.stop_task(id),
            parent,
        )

    def _end_sub_agent(self, frame: Json) -> None:
        if (agent := self._sub_agents.pop(frame["task_id"], None)) is None:
            return
        if frame["status"] == "completed":
            agent.finish(frame.get("summary"))
        elif frame["status"] == "failed":
            agent.end(frame.get("summary") or "failed")
        else:
            agent.end(asyncio.CancelledError())

    def _end_calls(self, content: Any) -> None:
        for block in content if isinstance(content, list) else ():
            if (call := self.calls.pop(block.get("tool_use_id"), None)) is not None:
                call.result = _result(block.get("content"))
                call.end(str(call.result) if block.get("is_error") else None)

    def _end_main(self, result: Json) -> None:
        main, self._main = self._open_main(), None
        error: BaseException | str | None = None
        if str(result.get("terminal_reason")).startswith("aborted"):
            error = asyncio.CancelledError()
        elif result.get("is_error"):
            said = result.get("result") or "; ".join(result.get("errors") or ())
            error = said or result["subtype"]
        self._models.end_request(error or "no response")
        self._models.settle(main.run, result.get("modelUsage") or {})
        if error is None:
            main.finish(result.get("structured_output") or result.get("result"))
        else:
            main.end(error)

    @guarded
    def close(self, error: BaseException | str) -> None:
        """The process has gone, and whatever is still open ends with it."""
        self._models.end_request(error)
        while self.calls:
            self.calls.popitem()[1].end(error)
        for agent in filter(None, [*self._sub_agents.values(), self._main]):
            self._models.give_up(agent.run)
            agent.end(error)
        self._sub_agents, self._main = {}, None


def _result(content: Any) -> Any:
    if isinstance(content, list) and all(block.get("type") == "text" for block in content):
        return "\n".join(block["text"] for block in content)
    return content
