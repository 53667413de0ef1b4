"""Reads one request to a model, and its response, as the JSON that goes over the wire."""

from collections.abc import Iterator, Mapping
from typing import Any

from hub.client import ModelCall
from hub.integrations._billing import Bill
from hub.integrations._inputs import Json, message, tool, tool_call
from hub.parsing.usage import Billed

# Of the parameters that are no plain value, only these are reported. Others may hold credentials.
_STRUCTURED_PARAMETERS = frozenset(
    {"output_config", "reasoning", "response_format", "text", "thinking", "tool_choice"}
    | {"stop", "stop_sequences"}
)
_MAX_DEPTH = 32


class Exchange:
    """One API's formats. A subclass reads a whole response, or a stream's events, into `call`."""

    # The request's fields that hold the system prompt and the messages.
    system_field = "system"
    messages_field = "messages"

    def __init__(self, call: ModelCall | Bill) -> None:
        self.call = call
        self.error: str | None = None
        # Whether the stream's last event has come.
        self.done = False
        # Work that the vendor did for this request and billed apart, each with its model.
        self.billed_apart: list[tuple[str | None, Billed]] = []
        self._has_output = False
        self._text: list[str] = []
        # The pieces of each tool call's arguments, with its id and name, by its index.
        self._tool_calls: dict[object, tuple[Any, Any, list[str]]] = {}

    @classmethod
    def read_input(cls, body: Mapping[str, Any]) -> Json:
        given = plain(body)
        system, messages = given.pop(cls.system_field, None), given.pop(cls.messages_field, None)
        tools = given.pop("tools", None)
        if isinstance(messages, list):
            messages = [each for sent in messages for each in cls.read_message(sent)]
        elif messages is not None:
            messages = [message("user", messages)]
        return {
            "system": system,
            "messages": messages,
            "tools": [tool(each) for each in tools] if isinstance(tools, list) else None,
            "parameters": {
                name: value
                for name, value in given.items()
                if name in _STRUCTURED_PARAMETERS or not isinstance(value, dict | list)
            },
        }

    @classmethod
    def answered_tools(cls, body: Mapping[str, Any]) -> Iterator[str | None]:
        """The tool of each result that the request ends with, or None if it is not named."""
        messages, unnamed = body.get(cls.messages_field), set()
        if not isinstance(messages, list):
            return
        for sent in reversed(messages):
            for each in cls.read_message(plain(sent)):
                if "toolCallId" in each:
                    unnamed.add(each["toolCallId"])
                for call in each.get("toolCalls", ()):
                    if call["id"] in unnamed:
                        unnamed.remove(call["id"])
                        yield call["name"]
            if not unnamed:
                return
        if unnamed:
            yield None

    @staticmethod
    def read_message(given: Json) -> Iterator[Json]:
        """The message as one or more of `{role, content, toolCalls, toolCallId}`."""
        raise NotImplementedError

    def read_response(self, response: Json) -> None:
        raise NotImplementedError

    def read_event(self, event: Json) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Give the call what has been gathered."""
        self.call.output = self.call.output or "".join(self._text) or None
        self.call.tool_calls = self.call.tool_calls or [
            tool_call(id, name, "".join(pieces) or {})
            for id, name, pieces in self._tool_calls.values()
        ]

    def _token(self, text: Any, *, thinking: bool = False) -> None:
        if text and isinstance(text, str):
            self._has_output = True
            self.call.token(text, thinking=thinking)
            if not thinking:
                self._text.append(text)

    def _progress(self, message: str) -> None:
        self._has_output = True
        self.call.progress(message)

    def _other_event(self) -> None:
        # The hub allows longer for the first output, and a stream's opening events are none.
        if self._has_output:
            self.call.progress()


def plain(value: Any, depth: int = 0) -> Any:
    """A request's value as it will be sent. An iterator is left unread."""
    if isinstance(value, str) or depth > _MAX_DEPTH:
        return value
    if hasattr(type(value), "model_dump"):
        value = value.model_dump(exclude_none=True, by_alias=True, warnings=False)
    if isinstance(value, Mapping):
        return {
            key: plain(item, depth + 1)
            for key, item in value.items()
            if type(item).__name__ not in ("Omit", "NotGiven")
        }
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return "[left out: an iterator]" if isinstance(value, Iterator) else value
