"""Claude Code, as the Claude Agent SDK's transport sees it: the real one, or a recording of it.

scripts/coding-agents runs the real one, and records each test's session. Anywhere else that is
played back: its requests go to the test's vendor, and the SDK must write just what it wrote then.
"""

import asyncio
import dataclasses
import json
import os
import re
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

from claude_agent_sdk import ProcessError, Transport
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from tests.client.support import PATIENT
from tests.support import DATA

PROGRAMS = os.environ.get("CODING_AGENTS_DIR")
RECORDINGS = DATA / "claude_agent_sdk"
_UUID = re.compile(r"([0-9a-f]{8})(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These are long, or name the machine, and neither the SDK nor Livehub needs them.
_LEFT_OUT = {
    *("cwd", "transcript_path", "memory_paths", "scratchpad_path", "messaging_socket_path"),
    *("commands", "slash_commands", "terminal_slash_commands", "agents", "models", "skills"),
    *("plugins", "capabilities", "available_output_styles", "account", "user_output_styles_dir"),
    *("subagent_stats", "tool_use_result", "tool_use_meta", "context_window", "written_at"),
    *("timestamp", "pid", "prompt_id", "clientInfo", "api_message_id", "context_management"),
}


def transport_for(setup, options):
    test = os.environ["PYTEST_CURRENT_TEST"].rpartition("::test_")[2].rpartition(" ")[0]
    name = re.sub(r"\W+", "_", test.replace("claude-streamed-anthropic", "")).strip("_")
    path = RECORDINGS / f"{name}{'.resumed' if options.resume else ''}.jsonl"
    if PROGRAMS is None:
        return Playback(path, setup.url)
    (options.cli_path,) = Path(PROGRAMS).glob("node_modules/@anthropic-ai/claude-code-*/claude")
    options.cwd = os.environ["HOME"]
    options.env = {
        "ANTHROPIC_API_KEY": "sk-ant-made-up",
        "ANTHROPIC_BASE_URL": setup.url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    # The SDK does this for the transport that it makes itself.
    tool = "stdio" if options.can_use_tool else None
    options = dataclasses.replace(options, permission_prompt_tool_name=tool)
    return Recorder(path, setup.requests, options)


def _gist(data):
    """What matters of a frame that the SDK writes."""
    frame = json.loads(data)
    if frame["type"] == "control_request":
        return {"asks": frame["request"]["subtype"]}
    if frame["type"] == "user":
        return {"says": frame["message"]["content"]}
    answer = frame["response"].get("response")
    is_mcp = "mcp_response" in (answer or {})
    return {"answers": frame["response"]["request_id"], "with": None if is_mcp else answer}


def _trimmed(value):
    if isinstance(value, dict):
        return {key: _trimmed(each) for key, each in value.items() if key not in _LEFT_OUT}
    if isinstance(value, list):
        return [_trimmed(each) for each in value]
    if isinstance(value, str):
        return _UUID.sub(r"\1", re.sub(r"/tmp/\S+", "FILE", value))
    return value


class Recorder(SubprocessCLITransport):
    def __init__(self, path, requests, options):
        super().__init__("", options)
        self._path, self._requests, self._noted = path, requests, len(requests)
        self._lines = []

    def _note(self, **entry):
        for request in self._requests[self._noted :]:
            self._noted += 1
            last = [each for each in request["messages"] if each["role"] == "user"][-1]
            results = [block for block in last["content"] if "tool_use_id" in block]
            gist = {"model": request["model"], "stream": True, "messages": [{"content": results}]}
            self._lines.append({"request": _trimmed(gist)})
        line = _trimmed(entry)
        # A stream that goes on until the test has noticed it repeats itself.
        if "read" not in line or _event(line) is None or _event(line) != _event(self._lines[-1]):
            self._lines.append(line)

    async def write(self, data):
        self._note(write=_gist(data))
        await super().write(data)

    async def read_messages(self):
        try:
            async for frame in super().read_messages():
                self._note(read=frame)
                yield frame
        except ProcessError as error:
            self._note(exit=error.exit_code)
            raise
        self._note(exit=0)

    async def close(self):
        await super().close()
        lines = (json.dumps(line, separators=(",", ":")) + "\n" for line in self._lines)
        self._path.write_text("".join(lines))


def _event(line):
    return line.get("read", {}).get("event")


class Playback(Transport):
    def __init__(self, path, url):
        self._lines = [json.loads(line) for line in path.read_text().splitlines()]
        self._url, self._written, self._asked = url, asyncio.Queue(), []
        self._unclaimed = []

    async def write(self, data):
        frame = json.loads(data)
        if frame["type"] == "control_request":
            self._asked.append(frame["request_id"])
        self._written.put_nowait(_gist(data))

    async def read_messages(self):
        answer = None
        try:
            for line in self._lines:
                if "write" in line:
                    await self._expect(line["write"])
                elif "request" in line:
                    answer = await asyncio.to_thread(self._send, line["request"])
                elif line.get("exit"):
                    raise ProcessError("Claude Code failed", line["exit"])
                elif "exit" in line:
                    return
                else:
                    if (_event(line) or {}).get("type") == "message_delta":
                        await asyncio.to_thread(answer.read)
                    yield self._with_todays_id(line["read"])
        finally:
            if answer is not None:
                answer.close()
        # The SDK closed the session first.
        await asyncio.Event().wait()

    async def _expect(self, gist):
        async with asyncio.timeout(PATIENT):
            while gist not in self._unclaimed:
                written = await self._written.get()
                is_same_request = "answers" in gist and written.get("answers") == gist["answers"]
                assert written == gist or not is_same_request, f"{written}, and not {gist}"
                self._unclaimed.append(written)
        self._unclaimed.remove(gist)

    def _send(self, request):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(HTTPError):
            return opener.open(f"{self._url}/v1/messages", json.dumps(request).encode())
        return None

    def _with_todays_id(self, frame):
        """The SDK's requests are numbered, and have a random ending."""
        if frame["type"] == "control_response":
            number = int(frame["response"]["request_id"].split("_")[1])
            frame["response"]["request_id"] = self._asked[number - 1]
        return frame

    async def connect(self):
        pass

    async def end_input(self):
        pass

    async def close(self):
        pass

    def is_ready(self):
        return True
