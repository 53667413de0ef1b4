"""Runs scripts under Node, beside the modules as the hub serves them."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from websockets.sync.server import serve

from hub.testing import Hub
from tests.support import ROOT, call

PRELUDE = """
import { once } from "node:events";
import { connect } from "./livehub.mjs";
const warnings = [];
const warn = (text) => warnings.push(text);
const hub = connect({ source: process.env.SOURCE, warn, ...OPTIONS });
const emit = (type, payload) => hub.send({ type, payload, meta: { runId: "r1" } });
const call = (toolCallId, args) => {
  emit("tool_start", { toolCallId, toolName: "search", args });
  emit("tool_end", { toolCallId });
};
const report = (more) => console.log(JSON.stringify({ warnings, dropped: hub.dropped, ...more }));
const released = () => once(process.stdin.resume(), "end");
"""
AI_PRELUDE = f"""
import {{ setTimeout as sleep }} from "node:timers/promises";
import * as ai from "aiVERSION";
import {{ createOpenAI }} from "openaiVERSION";
import {{ z }} from "zod";
import {{ watch }} from "./livehub-ai.mjs";
import {{ serve }} from "{Path(__file__).with_name("scripted_openai.mjs").as_uri()}";
globalThis.AI_SDK_LOG_WARNINGS = false;
const {{ generateText, streamText, generateObject, streamObject, ToolLoopAgent }} =
  watch(ai, {{ hub }});
const CALLS_TIDES = {{ tool: "tides", args: ['{{"port":', '"Leith"}}'] }};
const ANSWERS = {{ text: ["At", " six"] }};
const stopWhen = ai.stepCountIs(3);
const inputSchema = z.object({{ port: z.string() }});
const tides = (execute = async () => "06:12") => ai.tool({{ inputSchema, execute }});
let requests;
const scripted = async (replies) => {{
  const server = await serve(replies);
  requests = server.requests;
  return createOpenAI({{ baseURL: server.baseURL, apiKey: "made-up" }}).chat("gpt-4o-mini");
}};
"""


class Node:
    def __init__(self, program, hub, source, folder):
        self._program, self._url, self._source, self._folder = program, hub.url, source, folder
        for name in ("livehub.mjs", "livehub-ai.mjs"):
            module = call(hub, "GET", f"/static/{name}")
            assert "javascript" in module.headers["content-type"]
            (folder / name).write_bytes(module.content)
        (folder / "node_modules").symlink_to(ROOT / "node_modules")

    @contextmanager
    def start(self, script, url=None, token="", **options):
        """`released()` in the script waits for `finish`."""
        options = json.dumps({"exitTimeoutMs": 60_000, **options})
        main = self._folder / "main.mjs"
        main.write_text(PRELUDE.replace("OPTIONS", options) + script)
        env = os.environ | {"HUB_URL": url or self._url, "HUB_TOKEN": token, "SOURCE": self._source}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([self._program, "--expose-gc", main], env=env, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, script, **options):
        with self.start(script, **options) as process:
            return finish(process)


def eventually(probe):
    """Node is slow to start on a busy machine."""
    return Hub.wait_for(probe, 60)


def finish(process):
    """Lets the script end, and gives what it reported."""
    printed, _ = process.communicate(timeout=90)
    assert process.returncode == 0
    return json.loads(printed or "{}")


@contextmanager
def proxy(hub, handle):
    """Takes no sockets. `handle(body, forward)` gives the answer to each POST."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(*handle(body, lambda: self.forward(body)))

        def do_GET(self):
            self.answer(*self.forward(None))

        def forward(self, body):
            response = call(hub, self.command, self.path, content=body)
            return response.status_code, response.content

        def answer(self, status, content):
            with suppress(OSError):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        block_on_close = False

        def handle_error(self, *_):
            """A request for commands may still be waiting when its hub stops."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def scripted_hub(talk):
    """Gives the address of a server that calls `talk` with each socket."""
    with serve(talk, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"
