"""The `openai` package: call `install()`, and every chat completion and response is reported."""

from collections.abc import Iterator
from typing import Any

from openai import AsyncOpenAI, OpenAI

from hub.client import Client, ModelCall
from hub.integrations._billing import Bill
from hub.integrations._inputs import Json, message, tool_call
from hub.integrations._messages import RESPONSES_TEXT_EVENTS
from hub.integrations._sdk.exchange import Exchange
from hub.integrations._sdk.report import Sdk
from hub.parsing.usage import read_openai

__all__ = ["install"]

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_CALL_ITEMS = ("function_call", "custom_tool_call")


def install(client: Client | None = None, *, provider: str | None = None) -> None:
    """Report the requests of every client in this process. A later call replaces an earlier one.

    `provider` says who serves the models, where the client's address does not.
    """
    SDK.install(client, provider)


class Chat(Exchange):
    @staticmethod
    def read_message(given: Json) -> Iterator[Json]:
        calls, answers = _chat_tool_calls(given), given.get("tool_call_id")
        yield message(given.get("role"), given.get("content"), calls=calls, answers=answers)

    def read_response(self, response: Json) -> None:
        choice = self._read_envelope(response)
        answer = choice.get("message") or {}
        self.call.output = _chat_text(answer)
        self.call.tool_calls = _chat_tool_calls(answer)

    def read_event(self, event: Json) -> None:
        delta = self._read_envelope(event).get("delta") or {}
        # Other vendors' servers stream their thinking under these two names.
        thought = delta.get("reasoning_content") or delta.get("reasoning")
        text = _chat_text(delta)
        self._token(thought, thinking=True)
        self._token(text)
        for part in delta.get("tool_calls") or ():
            function = part.get("function") or part.get("custom") or {}
            key = part.get("index", part.get("id"))
            first = part.get("id"), function.get("name"), list[str]()
            _, name, pieces = self._tool_calls.setdefault(key, first)
            pieces.append(function.get("arguments") or function.get("input") or "")
            self._progress(f"writing the arguments of {name}")
        if thought or text or delta.get("tool_calls") or self.call.stop_reason:
            return
        # Only the stream's opening names the role and nothing else.
        opening = "role" in delta and not any(delta[key] for key in delta if key != "role")
        if event.get("choices") and not opening:
            self._progress("thinking")
        else:
            self._other_event()

    def _read_envelope(self, body: Json) -> Json:
        """Read what a response and a chunk share, and return its first choice."""
        self.call.model = body.get("model") or self.call.model
        self.call.response_id = body.get("id") or self.call.response_id
        _read_usage(self.call, body)
        if body.get("error"):
            self.error, self.done = _error_text(body["error"]), True
        choice: Json = next((c for c in body.get("choices") or () if not c.get("index")), {})
        self.call.stop_reason = choice.get("finish_reason") or self.call.stop_reason
        return choice


class _Completions(Chat):
    """The older API, which takes a prompt and gives text."""

    messages_field = "prompt"

    @staticmethod
    def read_message(given: Any) -> Iterator[Json]:
        yield message("user", given)

    def read_response(self, response: Json) -> None:
        self.call.output = self._read_envelope(response).get("text")

    def read_event(self, event: Json) -> None:
        self._token(self._read_envelope(event).get("text"))


class Responses(Exchange):
    system_field = "instructions"
    messages_field = "input"
    _open_item: str | None = None

    @staticmethod
    def read_message(given: Json) -> Iterator[Json]:
        kind = given.get("type") or "message"
        if kind in _CALL_ITEMS:
            yield message("assistant", None, calls=[_item_tool_call(given)])
        elif kind.endswith("_call_output"):
            yield message("tool", given.get("output"), answers=given.get("call_id"))
        elif kind == "message":
            yield message(given.get("role"), given.get("content"))
        else:
            given.pop("encrypted_content", None)
            yield message("assistant", [given])

    def read_response(self, response: Json) -> None:
        call, items = self.call, response.get("output") or ()
        call.model, call.response_id = response.get("model") or call.model, response.get("id")
        _read_usage(call, response)
        cut = (response.get("incomplete_details") or {}).get("reason")
        call.stop_reason = cut or response.get("status")
        if response.get("error"):
            self.error = _error_text(response["error"])
        call.tool_calls = [_item_tool_call(item) for item in items if item["type"] in _CALL_ITEMS]
        parts = (part for item in items if item["type"] == "message" for part in item["content"])
        call.output = "".join(part.get("text") or part.get("refusal") or "" for part in parts)

    def read_event(self, event: Json) -> None:
        kind = event.get("type", "")
        if kind in RESPONSES_TEXT_EVENTS:
            self._token(event.get("delta"), thinking=RESPONSES_TEXT_EVENTS[kind])
        elif kind in _LAST_EVENTS:
            self.done = True
            self.read_response(event["response"])
        elif kind == "error" or event.get("error"):
            self.error, self.done = _error_text(event.get("error") or event), True
        elif kind.endswith(".delta"):
            self._progress(self._open_item or "working")
        elif kind in ("keepalive", "ping"):
            # A keep-alive alone says nothing of the model, unless it is known to be at work.
            if self._open_item:
                self._progress(self._open_item)
        else:
            if kind.startswith("response.output_item."):
                self._open_item = _activity(event["item"]) if kind.endswith(".added") else None
            self._other_event()


class _Compaction(Responses):
    def read_response(self, response: Json) -> None:
        # Its output is the conversation that it was sent, made shorter, and no answer.
        _read_usage(self.call, {**response, "output": None})


def _activity(item: Json) -> str | None:
    if item["type"] in _CALL_ITEMS:
        return f"writing the arguments of {item.get('name')}"
    return {"message": None, "reasoning": "thinking"}.get(item["type"], item["type"])


def _chat_tool_calls(given: Json) -> list[Json]:
    calls = given.get("tool_calls")
    if not isinstance(calls, list):
        return []
    return [
        _item_tool_call({"call_id": each.get("id"), **(each.get("function") or each["custom"])})
        for each in calls
    ]


def _item_tool_call(item: Json) -> Json:
    return tool_call(
        item.get("call_id"), item.get("name"), item.get("arguments", item.get("input"))
    )


def _read_usage(call: ModelCall | Bill, response: Json) -> None:
    if billed := read_openai(response):
        call.usage(**billed)


def _chat_text(answer: Json) -> Any:
    spoken = (answer.get("audio") or {}).get("transcript")
    return answer.get("content") or answer.get("refusal") or spoken


def _error_text(error: Any) -> str:
    return str(error.get("message") or error if isinstance(error, dict) else error)


_EXCHANGES = {
    "/chat/completions": Chat,
    "/completions": _Completions,
    "/responses": Responses,
    "/responses/compact": _Compaction,
}
SDK = Sdk("openai", _EXCHANGES, (OpenAI, AsyncOpenAI))
