"""Plays a coding agent's payloads into the engine, on a fake clock."""

import json

import msgspec

from hub.coding.dialects.claude_code import ClaudeCode
from hub.coding.dialects.codex import Codex
from hub.coding.dialects.gemini_cli import GeminiCli
from hub.coding.dialects.opencode import Opencode
from hub.coding.dialects.state import Session
from hub.coding.dialects.telemetry import identify
from hub.ingest.dialects.base import decode_state, encode_state
from hub.ingest.dialects.otlp import body as otlp_body
from tests.engine.bench import SECOND, START, Bench
from tests.ingest.dialects.runtimes import RECORDINGS

PROGRAMS = {program.name: program for program in (ClaudeCode, Codex, GeminiCli, Opencode)}
SLOW_MS = 5 * SECOND


def recording(name):
    lines = (RECORDINGS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


class Replay:
    """`name` is a program, or a program and one of its recordings: `codex/denied`."""

    def __init__(self, name, *, relayed=False, **policy):
        self.name, self.program, self.relayed = name, PROGRAMS[name.split("/")[0]], relayed
        self.bench = Bench(**{"slow_default": SLOW_MS, "slow_floor": SLOW_MS, **policy})
        self.saved = {}
        self.session_id = "s"
        self._pending = [(x["atMs"], x["payload"]) for x in recording(name)] if "/" in name else []

    def logs(self):
        exports = [json.dumps(export).encode() for export in recording(f"{self.name}.otlp")]
        found = [one for body in exports for one in otlp_body.read_logs(body, otlp_body.JSON)]
        return [identify(*one)[1] for one in found]

    def play(self, until=10**9):
        """Up to this many milliseconds into the recording, or to its end."""
        while self._pending and self._pending[0][0] <= until:
            at_ms, payload = self._pending.pop(0)
            self.bench.advance(max(0, START + at_ms - self.bench.now))
            self.take(payload)
        if until < 10**9:
            self.bench.advance(START + until - self.bench.now)
        return self

    def take(self, payload):
        if hook := self.program.read_hook(json.dumps(payload).encode()):
            self.session_id = hook.session_id
            self._apply(self.program.translate_hook, hook, relayed=self.relayed)
        return self

    def hook(self, name, **fields):
        common = {"session_id": self.session_id, "cwd": "/home/user/project"}
        return self.take({**common, "hook_event_name": name, **fields})

    def take_logs(self, *names):
        for record in self.logs():
            if not names or record.name in names:
                self._apply(self.program.translate_log, record)
        return self

    def _apply(self, translate, value, **options):
        """The state goes through its saved form each time, as it does in the hub."""
        session = decode_state(self.saved.get(value.session_id, "{}"), Session)
        events = translate(value, session, self.bench.now, str, **options)
        self.saved[value.session_id] = encode_state(session)
        sent = msgspec.to_builtins(events)
        receipt = self.bench.send(*sent, source=self.program.name, socket=False)
        assert receipt is None

    @property
    def runs(self):
        """Each run's summary with its `calls`, in the order they started."""
        summaries = [msgspec.to_builtins(change.summary) for change in self.bench.runs.values()]
        return [{**run, "calls": self.bench.calls(run["runId"])} for run in summaries]

    @property
    def run(self):
        (run,) = self.runs
        return run

    def live(self, index=0):
        return self.bench.run(self.runs[index]["runId"])

    def spans(self, kind, index=0):
        return self.bench.calls(self.runs[index]["runId"], kinds=(kind,))

    def statuses(self):
        return [run["status"] for run in self.runs]

    def open_tools(self, index=0):
        return [(tool["state"], tool["background"]) for tool in self.live(index)["tools"]]

    def firing(self):
        return sorted(firing.alert.kind for firing in self.bench.engine.state.firing.values())

    def alert(self, kind):
        return [alert for alert in self.bench.announced if alert.kind == kind][-1]

    def fired(self):
        return [alert.kind for alert in self.bench.announced if alert.state == "firing"]


def outline(run):
    """Such as `completed: model, Bash denied, model`."""

    def step(call):
        outcome = "denied" if call.get("denied") else call["outcome"] or "open"
        return call.get("toolName", "model") + ("" if outcome == "ok" else f" {outcome}")

    return f"{run['status']}: {', '.join(map(step, run['calls']))}"
