"""Opens each tool call, and holds or refuses it. What is approved is the input that the tool gets.

The application's own hooks run beside this one, and its `can_use_tool` after it. Either may change
the input, so this hook waits for the former, and a change by the latter is cleared again.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny, ToolPermissionContext
from claude_agent_sdk._internal.query import Query

from hub.client import Answer, Denied, RunCancelled
from hub.client.integration import fingerprint
from hub.integrations import _control as control
from hub.integrations._calls import WrappedToolCall
from hub.integrations._inputs import Json
from hub.integrations.claude_agent_sdk._session import Session

Hook = Callable[..., Awaitable[Any]]

# A pause has no time limit. This is near the longest that Claude Code's timers can count.
_HOOK_SECONDS = 20 * 24 * 3600
_CHANGED = "hooks changed its input in a way that could not be shown"
_CANCELLED = "The run was cancelled, so the call did not run."


class Tools:
    def __init__(self, session: Session, guard: control.Guard, *, must_hold: bool) -> None:
        self._session, self._guard, self._must_hold = session, guard, must_hold
        # For each call, what the application's hooks will have made of its input.
        self._changes: defaultdict[str | None, list[asyncio.Future[Any]]] = defaultdict(list)
        # Each open call, and the fingerprint of the input that it was opened or cleared with.
        self._opened: dict[str | None, tuple[WrappedToolCall, bytes]] = {}

    def add_to(self, query: Query) -> None:
        theirs = [
            {**matcher, "hooks": [self._watching(hook) for hook in matcher["hooks"]]}
            for matcher in query.hooks.get("PreToolUse", ())
        ]
        # Unless it is told otherwise, Claude Code runs a tool whose hook has failed.
        on_failure = "block" if self._must_hold else None
        own = {"hooks": [self._before_tool], "timeout": _HOOK_SECONDS, "on_failure": on_failure}
        query.hooks = {**query.hooks, "PreToolUse": [*theirs, own]}
        if query.can_use_tool is not None:
            query.can_use_tool = self._asking(query.can_use_tool)

    def _watching(self, hook: Hook) -> Hook:
        async def watched(given: Json, id: str | None, context: Any) -> Any:
            change, updated = asyncio.get_running_loop().create_future(), None
            self._changes[id].append(change)
            try:
                output = await hook(given, id, context)
                updated = ((output or {}).get("hookSpecificOutput") or {}).get("updatedInput")
            finally:
                change.set_result(updated)
            # It began too late to be waited for.
            if updated is not None and id in self._opened and self._opened[id][0].is_guarded:
                return self._refuse_changed(self._opened[id][0])
            return output

        return watched

    async def _before_tool(self, given: Json, id: str | None, context: Any) -> Json:
        self._opened = {k: v for k, v in self._opened.items() if k in self._session.calls}
        run = self._session.run_of(given.get("agent_id"))
        try:
            await run.checkpoint_async()
            changes = [await asyncio.shield(each) for each in self._changes[id]]
            inputs = {fingerprint(each): each for each in changes if each is not None}
            args = next(reversed(inputs.values()), given["tool_input"])
            wrapped = WrappedToolCall(self._guard, run, given["tool_name"], args, id)
            self._session.calls[id], self._opened[id] = wrapped.call, (wrapped, fingerprint(args))
            if wrapped.is_guarded and len(inputs) > 1:
                return self._refuse_changed(wrapped)
            if wrapped.is_guarded:
                await wrapped.clear(args)
        except Denied as denial:
            return _refusal(str(denial))
        except RunCancelled:
            return _refusal(_CANCELLED)
        finally:
            self._changes.pop(id, None)
        return {}

    def _refuse_changed(self, wrapped: WrappedToolCall) -> Json:
        wrapped.call.deny(_CHANGED)
        return _refusal(control.denial(Answer(False, _CHANGED)))

    def _asking(self, can_use_tool: Hook) -> Hook:
        async def asked(name: str, given: Json, context: ToolPermissionContext) -> Any:
            if context.tool_use_id not in self._opened:
                return await can_use_tool(name, given, context)
            wrapped, cleared = self._opened[context.tool_use_id]
            run = self._session.run_of(context.agent_id)
            # The application may be asking a person, which is no hang.
            with run.wait(f"approve {name}", tool_call_id=wrapped.call.id, ask="approval"):
                verdict = await can_use_tool(name, given, context)
            if not isinstance(verdict, PermissionResultAllow):
                wrapped.call.deny(getattr(verdict, "message", None))
                return verdict
            args = given if verdict.updated_input is None else verdict.updated_input
            try:
                if wrapped.is_guarded and fingerprint(args) != cleared:
                    await wrapped.clear(args)
            except Denied as denial:
                return PermissionResultDeny(message=str(denial))
            except RunCancelled:
                return PermissionResultDeny(message=_CANCELLED)
            return verdict

        return asked


def _refusal(reason: str) -> Json:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
