"""A scripted model vendor on loopback. It speaks OpenAI's, Anthropic's, Google's and AWS's APIs."""

import json
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.client.support import PATIENT


@dataclass
class Tokens:
    """`input` includes the cached tokens, and `output` the thinking."""

    input: int = 10_000
    output: int = 1_000
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    thinking: int = 0
    input_audio: int = 0
    output_audio: int = 0


@dataclass
class Reply:
    text: str = ""
    # Each is a tool's name. The call's id is `id-NAME`, and its arguments are `args`.
    calls: tuple[str, ...] = ()
    args: dict = field(default_factory=lambda: ARGS)
    # The model that answers. The default is the one that was asked for.
    model: str | None = None
    tokens: Tokens | None = field(default_factory=Tokens)
    tier: str | None = None
    summary: str = ""
    searches: int = 0
    # More fields for Anthropic's usage.
    usage: dict = field(default_factory=dict)
    status: int = 200
    # A stream goes on until this is true: with the first call's arguments, else hidden reasoning.
    until: Callable[[], object] | None = None
    # Called before the first byte is sent.
    before: Callable[[], object] | None = None
    # The vendor fills these in: the request's number, and the full name of each tool.
    number: int = 1
    names: dict = field(default_factory=dict)

    def filler(self):
        deadline = time.monotonic() + PATIENT
        while self.until and not self.until() and time.monotonic() < deadline:
            yield " "
            time.sleep(0.03)


ARGS = {"q": "tides"}
# What the default `Tokens` cost on gpt-4o.
GPT_4O_COST = 0.035


def use(*names, **options):
    return Reply(calls=names, **options)


def _openai_usage(tokens, input, output):
    return tokens and {
        f"{input}_tokens": tokens.input,
        f"{output}_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        f"{input}_tokens_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": 0,
            "audio_tokens": tokens.input_audio,
        },
        f"{output}_tokens_details": {
            "reasoning_tokens": tokens.thinking,
            "audio_tokens": tokens.output_audio,
        },
    }


def _chat(reply, model, stream):
    head = {"id": "chat-1", "created": 1, "model": model, "service_tier": reply.tier}
    usage = _openai_usage(reply.tokens, "prompt", "completion")
    stop = "tool_calls" if reply.calls else "stop"

    def call(name, arguments):
        function = {"name": name, "arguments": arguments}
        return {"id": f"id-{name}", "type": "function", "function": function}

    def chunk(finish_reason=None, **delta):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    if not stream:
        wanted = [call(name, json.dumps(reply.args)) for name in reply.calls]
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": wanted or None}
        choice = {"index": 0, "message": message, "finish_reason": stop}
        yield {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
        return
    yield chunk(role="assistant", content=reply.text)
    for index, name in enumerate(reply.calls):
        yield chunk(tool_calls=[{"index": index, **call(name, json.dumps(reply.args))}])
        for piece in reply.filler():
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    for piece in reply.filler():
        yield chunk(reasoning_content=piece)
    yield chunk(stop)
    if usage:
        yield {**chunk(), "choices": [], "usage": usage}


def _responses(reply, model, stream):
    def response(status, output, usage=None):
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": model,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "status": status,
            "output": output,
            "usage": usage,
            "service_tier": reply.tier,
        }

    def event(type, **fields):
        return {"type": f"response.{type}", "output_index": len(items), **fields}

    def item(whole, empty, deltas):
        yield event("output_item.added", item={**whole, **empty})
        for type, fields in deltas:
            yield event(type, item_id=whole["id"], **fields)
            if type.startswith("function_call"):
                whole["arguments"] += fields["delta"]
        yield event("output_item.done", item=whole)
        items.append(whole)

    def events():
        yield event("created", response=response("in_progress", []))
        for n in range(reply.searches):
            whole = {"type": "web_search_call", "id": f"ws_{n}", "status": "completed"}
            yield from item({**whole, "action": {"type": "search", "query": "tides"}}, {}, [])
        if reply.summary:
            part = {"type": "summary_text", "text": reply.summary}
            deltas = [
                (
                    "reasoning_summary_part.added",
                    {"summary_index": 0, "part": {**part, "text": ""}},
                ),
                ("reasoning_summary_text.delta", {"summary_index": 0, "delta": reply.summary}),
            ]
            whole = {"type": "reasoning", "id": "rs_0", "summary": [part]}
            yield from item(whole, {"summary": []}, deltas)
        if reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            whole = {"type": "message", "id": "m1", "role": "assistant", "status": "completed"}
            delta = {"content_index": 0, "delta": reply.text, "logprobs": []}
            deltas = [("output_text.delta", delta)]
            yield from item({**whole, "content": [part]}, {"content": []}, deltas)
        for name in reply.calls:
            whole = {"type": "function_call", "id": f"fc_{name}", "call_id": f"id-{name}"}
            whole |= {"name": name, "arguments": ""}
            pieces = (
                piece for part in ([json.dumps(reply.args)], reply.filler()) for piece in part
            )
            deltas = (("function_call_arguments.delta", {"delta": piece}) for piece in pieces)
            yield from item(whole, {}, deltas)
        for n, _ in enumerate(reply.filler(), 1):
            whole = {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": "x"}
            yield from item(whole, {}, [])
        usage = _openai_usage(reply.tokens, "input", "output")
        yield event("completed", response=response("completed", items, usage))

    items = []
    if stream:
        yield from ({**each, "sequence_number": n} for n, each in enumerate(events()))
    else:
        yield list(events())[-1]["response"]


def _anthropic(reply, model, stream):
    tokens = reply.tokens
    usage = {
        "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
        "output_tokens": tokens.output,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
        "server_tool_use": {"web_search_requests": reply.searches, "web_fetch_requests": 0},
        **reply.usage,
    }
    lifetimes = {
        "ephemeral_5m_input_tokens": tokens.cache_write - tokens.cache_write_1h,
        "ephemeral_1h_input_tokens": tokens.cache_write_1h,
    }
    message = {"id": f"m{reply.number}", "type": "message", "role": "assistant", "model": model}
    message["usage"] = {**usage, "cache_creation": lifetimes}
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    for name in reply.calls:
        named = {"id": f"id-{name}", "name": reply.names.get(name, name)}
        blocks.append({"type": "tool_use", **named, "input": reply.args})
    for n in range(reply.searches):
        search = {"type": "server_tool_use", "id": f"s{n}", "name": "web_search", "input": ARGS}
        found = {"type": "web_search_tool_result", "tool_use_id": f"s{n}", "content": []}
        blocks[:0] = search, found
    if not stream:
        yield {**message, **stop, "content": blocks}
        return

    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    yield {"type": "message_start", "message": {**message, "content": []}}
    for index, whole in enumerate(blocks):
        if whole["type"] == "text":
            deltas = [{"type": "text_delta", "text": reply.text}]
            yield from block(index, {**whole, "text": ""}, deltas)
        elif whole["type"] == "web_search_tool_result":
            yield from block(index, whole, [])
        else:
            pieces = (
                piece for part in ([json.dumps(reply.args)], reply.filler()) for piece in part
            )
            deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
            yield from block(index, {**whole, "input": {}}, deltas)
    for index, _ in enumerate(reply.filler(), len(blocks)):
        start = {"type": "thinking", "thinking": "", "signature": ""}
        yield from block(index, start, [{"type": "signature_delta", "signature": "x"}])
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def _gemini(reply, model, stream):
    def chunk(*parts, **more):
        content = {"role": "model", "parts": parts}
        return {"candidates": [{"content": content, "index": 0, **more}], "modelVersion": model}

    tokens = reply.tokens
    usage = {
        "promptTokenCount": tokens.input,
        "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.output - tokens.thinking,
        "thoughtsTokenCount": tokens.thinking,
        "totalTokenCount": tokens.input + tokens.output,
    }
    parts = [{"text": reply.text}] if reply.text else []
    if stream and parts:
        yield chunk(parts.pop())
        yield from (chunk({"text": piece, "thought": True}) for piece in reply.filler())
    parts += [
        {"functionCall": {"id": f"id-{name}", "name": name, "args": reply.args}}
        for name in reply.calls
    ]
    grounding = {"groundingMetadata": {"webSearchQueries": ["tides"]}} if reply.searches else {}
    last = chunk(*parts or [{"text": ""}], finishReason="STOP", **grounding)
    yield {**last, "usageMetadata": usage}


def _bedrock(reply, model, stream):
    tokens = reply.tokens
    content = [{"text": reply.text}] if reply.text else []
    content += [
        {"toolUse": {"toolUseId": f"id-{name}", "name": name, "input": reply.args}}
        for name in reply.calls
    ]
    lifetimes = {"1h": tokens.cache_write_1h, "5m": tokens.cache_write - tokens.cache_write_1h}
    yield {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if reply.calls else "end_turn",
        "metrics": {"latencyMs": 1},
        "usage": {
            "inputTokens": tokens.input - tokens.cache_read - tokens.cache_write,
            "outputTokens": tokens.output,
            "totalTokens": tokens.input + tokens.output,
            "cacheReadInputTokens": tokens.cache_read,
            "cacheWriteInputTokens": tokens.cache_write,
            "cacheDetails": [{"ttl": ttl, "inputTokens": n} for ttl, n in lifetimes.items() if n],
        },
    }


# By how a request's path ends.
_FORMATS = {
    "completions": _chat,
    "responses": _responses,
    "messages": _anthropic,
    "generateContent": _gemini,
    "streamGenerateContent": _gemini,
    "converse": _bedrock,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.replies.popleft()
        reply.number = len(self.server.requests)
        # Claude Code puts the name of its MCP server before a tool's own.
        offered = [tool.get("name", "") for tool in request.get("tools") or ()]
        reply.names = {name.rpartition("__")[2]: name for name in offered}
        if reply.before:
            reply.before()
        # Google and AWS name the model in the path.
        *_, named, action = re.split("[/:]", self.path.partition("?")[0])
        stream = reply.status == 200 and (request.get("stream") or action.startswith("stream"))
        self.send_response(reply.status)
        self.send_header("Content-Type", "text/event-stream" if stream else "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        if reply.status != 200:
            self.wfile.write(b'{"error": {"type": "overloaded_error", "message": "overloaded"}}')
            return
        for each in _FORMATS[action](reply, reply.model or request.get("model", named), stream):
            text = json.dumps(each)
            name = f"event: {each['type']}\n" if "type" in each else ""
            self.wfile.write((f"{name}data: {text}\n\n" if stream else text).encode())

    def log_message(self, *args):
        pass


class Vendor(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = deque(), []

    def script(self, *replies):
        self.replies.extend(Reply(each) if isinstance(each, str) else each for each in replies)

    def last_result(self):
        """The last thing that the model was told, as JSON text."""
        request = self.requests[-1]
        said = request.get("messages") or request.get("contents") or request["input"]
        # Claude Code adds a system message of its own.
        return json.dumps([each for each in said if each.get("role") != "system"][-1])

    def handle_error(self, request, client_address):
        """A cancelled client hangs up, which is no fault."""


@pytest.fixture
def vendor():
    """A server for each test, so that a cancelled run's last request takes no other's reply."""
    with Vendor() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
