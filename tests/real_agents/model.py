"""A scripted model that speaks the four APIs which the coding agents use.

A prompt picks its script with a name in brackets, such as "[hang] When is high tide?".
"""

import json
import re
import secrets
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 1200, 42
TITLE = "Tide times"


@dataclass
class Step:
    text: str = ""
    command: str | None = None
    # A tool's name and arguments, for a script that only one program runs.
    tool: tuple[str, dict] | None = None
    # Seconds between the lines of the text.
    pause: float = 0


def bash(**arguments):
    return Step(tool=("Bash", arguments))


DONE = Step("All done.")
HELPER = {"description": "Check", "prompt": "[tool] Check the tides"}
MARKER = {"description": "Mark", "prompt": "[mark] Mark the tide"}
QUESTION = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [{"label": name, "description": f"A {name} boat"} for name in ("Red", "Blue")],
}
SCRIPTS = {
    "plain": [Step("High tide is at 06:12.\nLow tide is at 12:25.\nShall I book?", pause=1.5)],
    "tool": [Step("Let me look.", "./ok.sh 0"), DONE],
    "three": [*(Step(command=f"./ok.sh 0 {n}") for n in range(3)), DONE],
    "hang": [Step(command="./ok.sh 300"), DONE],
    "ask": [Step(command="./ask.sh 300"), DONE],
    "mark": [Step(command="./mark.sh"), DONE],
    "allowed": [Step(command="./ok.sh 0 marked"), DONE],
    "write": [Step(tool=("Write", {"file_path": "marked", "content": "06:12"})), DONE],
    "delegate": [Step(tool=("Agent", {**MARKER, "subagent_type": "general-purpose"})), DONE],
    "stall": [Step("One.\nTwo.", pause=300)],
    "timeout": [bash(command="./ok.sh 12", timeout=1000), DONE],
    "helper": [Step(tool=("Agent", {**HELPER, "subagent_type": "general-purpose"})), DONE],
    "task": [Step(tool=("task", {**HELPER, "subagent_type": "general"})), DONE],
    "question": [Step(tool=("AskUserQuestion", {"questions": [QUESTION]})), DONE],
    "choice": [Step(tool=("question", {"questions": [QUESTION]})), DONE],
    "mcp": [Step(tool=("mcp__harbour__book", {})), DONE],
    "refuse": [],
}
_SCRIPT_NAME = re.compile(rf'(?<!"prompt": ")(?<!\\")\[({"|".join(SCRIPTS)})\]')
_TOOL_RESULT = re.compile(r'"tool_result"|"function_call_output"|"functionResponse"|"role": "tool"')


def next_step(request):
    """The script's step after as many as have had their tool result. None refuses the request."""
    if not request.get("tools"):
        return Step(json.dumps({"title": TITLE}) if "system" in request else TITLE)
    conversation = json.dumps([request.get(key) for key in ("messages", "input", "contents")])
    if not (names := list(_SCRIPT_NAME.finditer(conversation))):
        return DONE
    script = SCRIPTS[names[-1][1]]
    done = len(_TOOL_RESULT.findall(conversation, names[-1].end()))
    return script[min(done, len(script) - 1)] if script else None


def lines(step):
    for number, line in enumerate(step.text.splitlines(keepends=True)):
        time.sleep(step.pause if number else 0)
        yield line


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(8)}"


def anthropic(step, model):
    tool = step.tool or (step.command and ("Bash", {"command": step.command}))
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    blocks = []
    if step.text:
        deltas = ({"type": "text_delta", "text": line} for line in lines(step))
        blocks.append(({"type": "text", "text": ""}, deltas))
    if tool:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": tool[0], "input": {}}
        blocks.append((block, [{"type": "input_json_delta", "partial_json": json.dumps(tool[1])}]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": "tool_use" if tool else "end_turn"}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def responses(step, model):
    response = {"id": new_id("resp")}
    yield {"type": "response.created", "response": response}
    if step.text:
        item = {"type": "message", "role": "assistant", "id": new_id("msg"), "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield from ({"type": "response.output_text.delta", "delta": line} for line in lines(step))
        content = [{"type": "output_text", "text": step.text}]
        yield {"type": "response.output_item.done", "item": {**item, "content": content}}
    if step.command:
        arguments = {"cmd": step.command}
        if not step.command.startswith("./ok.sh"):
            arguments |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        call = {"type": "function_call", "call_id": new_id("call"), "name": "exec_command"}
        item = {**call, "arguments": json.dumps(arguments)}
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def gemini(step, model):
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS
    usage["cachedContentTokenCount"] = INPUT_TOKENS // 2

    def chunk(part, **more):
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        return {"candidates": [candidate], "usageMetadata": usage}

    yield from (chunk({"text": line}) for line in lines(step))
    if step.command:
        call = {"name": "run_shell_command", "args": {"command": step.command}}
        yield chunk({"functionCall": call})
    yield chunk({"text": ""}, finishReason="STOP")


def chat(step, model):
    def chunk(delta, finish=None, **more):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "chat", "model": model, "choices": [choice], **more}

    yield from (chunk({"role": "assistant", "content": line}) for line in lines(step))
    tool = step.tool or (step.command and ("bash", {"command": step.command, "description": "Run"}))
    if tool:
        function = {"name": tool[0], "arguments": json.dumps(tool[1])}
        call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
        yield chunk({"tool_calls": [call]})
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    yield chunk({}, "tool_calls" if tool else "stop", usage=usage)


_APIS = {
    "/v1/messages": anthropic,
    "/v1/responses": responses,
    ":streamGenerateContent": gemini,
    "/v1/chat/completions": chat,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api = next((api for end, api in _APIS.items() if self.path.split("?")[0].endswith(end)), 0)
        step = next_step(request) if api else None
        self.send_response(200 if step else 400)
        self.send_header("content-type", "text/event-stream" if step else "application/json")
        self.send_header("request-id", new_id("req"))
        self.end_headers()
        if step is None:
            error = {"code": 400, "type": "invalid_request_error", "message": "No tides today."}
            self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
            return
        self.server.last_step = (
            json.dumps(request) if request.get("tools") else self.server.last_step
        )
        self.server.requests.append((time.monotonic(), bool(request.get("tools"))))
        try:
            for event in api(step, request.get("model")):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # When each answered request came, and whether it was a step of a script.
        self.requests = []
        # The whole of the latest request that was one.
        self.last_step = ""
        threading.Thread(target=self.serve_forever, daemon=True).start()
