"""The `anthropic` package: call `install()`, and every request for a message is reported."""

from collections.abc import Iterator

from anthropic import Anthropic, AsyncAnthropic

from hub.client import Client, ModelCall
from hub.integrations._billing import Bill
from hub.integrations._inputs import Json, message, tool_call
from hub.integrations._sdk.exchange import Exchange
from hub.integrations._sdk.report import Sdk
from hub.parsing.usage import fallback_model, iterations_apart, read_anthropic

__all__ = ["install"]


def install(client: Client | None = None, *, provider: str | None = None) -> None:
    """Report the requests of every client in this process. A later call replaces an earlier one.

    `provider` says who serves the models, where the client's address does not.
    """
    SDK.install(client, provider)


class Messages(Exchange):
    def __init__(self, call: ModelCall | Bill) -> None:
        super().__init__(call)
        self._usage: Json = {}
        # What the model is doing in the open block, unless that is text.
        self._activity: str | None = None

    @staticmethod
    def read_message(given: Json) -> Iterator[Json]:
        role, content = given.get("role"), given.get("content")
        if not isinstance(content, list):
            yield message(role, content)
            return
        for block in content:
            if block.get("type") == "tool_result":
                yield message("tool", block.get("content"), answers=block.get("tool_use_id"))
        rest = [block for block in content if block.get("type") not in ("tool_result", "tool_use")]
        calls = _tool_calls(content)
        if rest or calls:
            yield message(role, rest, calls=calls)

    def read_response(self, response: Json) -> None:
        blocks = response.get("content") or []
        self.call.model = response.get("model") or self.call.model
        self.call.stop_reason = response.get("stop_reason")
        self.call.response_id = response.get("id")
        self.call.output = "".join(block["text"] for block in blocks if block["type"] == "text")
        self.call.tool_calls = _tool_calls(blocks)
        self._read_usage(response.get("usage"))

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self.call.model = event["message"].get("model") or self.call.model
                self.call.response_id = event["message"].get("id")
                # The output is not counted yet, so the usage stays unknown until `message_delta`.
                self._usage = event["message"].get("usage") or {}
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "content_block_delta":
                self._read_delta(event["index"], event["delta"])
            case "content_block_stop":
                self._activity = None
            case "ping" if self._activity:
                # Hidden thinking, and arguments that the server gathers first, send nothing else.
                self._progress(self._activity)
            case "message_delta":
                self.call.stop_reason = event["delta"].get("stop_reason")
                self._read_usage(event.get("usage"))
            case "message_stop":
                self.done = True
            case "error":
                self.error, self.done = event["error"].get("message") or "error", True

    def _start_block(self, index: int, block: Json) -> None:
        kind = block["type"]
        if kind == "tool_use":
            self._tool_calls[index] = block["id"], block["name"], []
        if kind.endswith("tool_use"):
            self._activity = f"writing the arguments of {block['name']}"
        elif kind != "text":
            self._activity = kind.removeprefix("redacted_")
        if self._has_output:
            self.call.progress(self._activity)

    def _read_delta(self, index: int, delta: Json) -> None:
        if delta.get("text") or delta.get("thinking"):
            self._token(delta.get("text"))
            self._token(delta.get("thinking"), thinking=True)
            return
        if index in self._tool_calls:
            self._tool_calls[index][2].append(delta.get("partial_json") or "")
        self._progress(self._activity or "working")

    def _read_usage(self, given: Json | None) -> None:
        if not given:
            return
        usage = self._usage = self._usage | {k: v for k, v in given.items() if v is not None}
        self.call.usage(**read_anthropic(usage))
        self.call.model = fallback_model(usage) or self.call.model
        self.billed_apart = iterations_apart(usage)


def _tool_calls(blocks: list[Json]) -> list[Json]:
    uses = (block for block in blocks if block.get("type") == "tool_use")
    return [tool_call(block.get("id"), block.get("name"), block.get("input")) for block in uses]


SDK = Sdk("anthropic", {"/v1/messages": Messages}, (Anthropic, AsyncAnthropic))
