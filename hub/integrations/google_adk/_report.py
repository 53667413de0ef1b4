"""One call of a runner, and what its events say: the answer, and what waits for a person."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.adk.events import Event
from google.genai import types

from hub.client import Client, Run
from hub.client.integration import ABILITIES, ANY_WAITING, Invocation, current_run, guarded
from hub.integrations import _control as control
from hub.integrations import _frameworks as frameworks

_ASKS_TO_CONFIRM = "adk_request_confirmation"

_reports: dict[Run | None, "Report"] = {}


def current_report() -> "Report | None":
    return _reports.get(current_run())


@dataclass
class Expected:
    """A call that the model asked for. A callback or a confirmation may yet stop it."""

    name: str
    args: Any
    exists: bool


class Report:
    def __init__(
        self,
        client: Client | None,
        name: str | None,
        guard: control.Guard,
        root: Any,
        options: Mapping[str, Any],
    ) -> None:
        """`options` are the arguments of `Runner.run_async`."""
        self.guard, self.root = guard, root
        self.is_nested = current_report() is not None
        message, config = options.get("new_message"), options.get("run_config")
        answers = [part.function_response for part in parts(message) if part.function_response]
        metadata = {
            "user_id": options.get("user_id"),
            **(getattr(config, "custom_metadata", None) or {}),
        }
        self._invocation = Invocation(
            client,
            root.name if self.is_nested else name or root.name,
            runtime="google-adk",
            labels=frameworks.labels(client, metadata),
            # An agent that is used as a tool has a throwaway session.
            session_id=None if self.is_nested else options.get("session_id"),
            prompt=text(message) or None,
            resumes=ANY_WAITING if answers or message is None else None,
            controls=("cancel", "cancel_call", "pause"),
            enforces=ABILITIES,
        )
        self.run = self._invocation.run
        self.expected: dict[str | None, Expected] = {}
        self._abort_signal = options.get("abort_signal")
        # What each call that the application must answer asks of it, by the call's id.
        self._unanswered: dict[str | None, str] = {}
        self._answer: Any = None
        self._error: str | None = None
        self._is_final = False
        _reports[self.run] = self

    @guarded
    def on_event(self, event: Event) -> None:
        if event.partial:
            self._is_final = False
            return
        for call in event.get_function_calls():
            if call.id in (event.long_running_tool_ids or ()):
                self._unanswered[call.id] = self._question(call)
        for response in event.get_function_responses():
            self._unanswered.pop(response.id, None)
            if response.id not in event.actions.requested_tool_confirmations:
                self._report_unrun(response)
        if event.content or event.error_code or event.output is not None:
            self._is_final = event.is_final_response()
            self._error = event.error_message or event.error_code
            self._answer = text(event.content) or event.output or self._answer

    def _question(self, call: types.FunctionCall) -> str:
        if call.name != _ASKS_TO_CONFIRM:
            return f"answer {call.name}"
        held = (call.args or {})["originalFunctionCall"]
        question = f"approve {held['name']}"
        # A tool that asked from inside its own code is suspended already.
        if self.expected.pop(held["id"], None) is not None:
            pending = self.run.tool_call(
                held["name"], held.get("args"), id=held["id"], pending=True
            )
            pending.suspend(question, ask="approval")
        return question

    def _report_unrun(self, response: types.FunctionResponse) -> None:
        """A callback, or a person's no, has answered in the tool's place."""
        asked = self.expected.pop(response.id, None)
        error = (response.response or {}).get("error")
        if asked is not None and error:
            call = self.run.tool_call(asked.name, asked.args, id=response.id, pending=True)
            if asked.exists:
                call.deny(str(error))
            else:
                call.end(str(error))

    def end(self, error: BaseException | None) -> None:
        _reports.pop(self.run, None)
        if isinstance(error, GeneratorExit) and self._is_final:
            error = None  # The reader left once it had the answer.
        if error is None and self._abort_signal is not None and self._abort_signal.is_set():
            error = asyncio.CancelledError()
        if error is not None:
            self._invocation.end(error)
        elif self._unanswered:
            self._invocation.pause(", ".join(self._unanswered.values()))
        elif self._error is not None:
            self._invocation.end(self._error)
        else:
            self._invocation.finish(self._answer)


def parts(content: types.Content | None) -> list[types.Part]:
    return getattr(content, "parts", None) or []


def text(content: types.Content | None) -> str:
    return "".join(part.text for part in parts(content) if part.text and not part.thought)
