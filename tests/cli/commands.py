"""Runs `livehub` commands for tests, always against a hub that the test names."""

import io
import json
import os
import queue
import subprocess
import sys
import threading
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from hub.cli import main
from tests.support import DATA, event

RECORDINGS = sorted((DATA / "recordings" / "agentfootprint").glob("*.jsonl"))
# Terminal controls, a reordering mark, and rich's markup and emoji codes.
HOSTILE = "\x1b]0;title\x07\x9b2J\u202e[bold]b[/nope]:smile:"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("HUB_")}


def livehub(url, *args):
    """One command in this process, which is much faster than starting another."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    code = 0
    with (
        patch.object(sys, "argv", ["livehub", *map(str, args), "--url", url]),
        patch.dict(os.environ, clean_environment(), clear=True),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as leaving:
            code = leaving.code or 0
    if isinstance(code, str):
        print(code, file=err)
        code = 1
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@contextmanager
def running(*args, env=None, **options):
    """A command in its own process. `next_line()` waits for a line of its output."""
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
    with subprocess.Popen(
        [sys.executable, "-m", "hub", *map(str, args)],
        stdout=subprocess.PIPE,
        encoding="utf-8",
        env=clean_environment() | (env or {}),
        **options,
    ) as process:
        lines = queue.Queue()
        reader = threading.Thread(target=lambda: [*map(lines.put, process.stdout), lines.put("")])
        reader.start()
        process.next_line = lambda: lines.get(timeout=60)
        try:
            yield process
        finally:
            process.kill()
            reader.join()


def tool_call(run, name, meta=None, args=None, **ending):
    return [
        event("tool_start", run, meta, toolCallId=name, toolName=name, args=args),
        event("tool_end", run, meta, toolCallId=name, **ending),
    ]


def assert_only_text(output):
    assert not set(output) & set("\x1b\x07\x9b\u202e")
    assert "[bold]b[/nope]:smile:" in output
