"""What one hook costs a coding agent: `python -m benchmarks.hooks`.

It runs the very command that `livehub connect` writes, through a shell, as the agents do.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hub.coding.relay.command import hook_command
from hub.testing import Hub

CALLS = 100
TARGET_MS = 30


def milliseconds(command: str, session: str, result_bytes: int) -> list[float]:
    """The time of each hook of a turn with `CALLS` tool calls."""

    def hook(name: str, **fields: object) -> float:
        payload = json.dumps({"session_id": session, "hook_event_name": name, **fields}).encode()
        started = time.perf_counter()
        done = subprocess.run(command, shell=True, input=payload, capture_output=True, check=True)
        took = (time.perf_counter() - started) * 1000
        if done.stdout or done.stderr:
            raise RuntimeError("the hook printed something")
        return took

    times = [hook("UserPromptSubmit")]
    for n in range(CALLS):
        call = {"tool_name": "Read", "tool_use_id": str(n), "tool_input": {"file_path": str(n)}}
        times.append(hook("PreToolUse", **call))
        times.append(hook("PostToolUse", **call, tool_response="tide " * (result_bytes // 5)))
    return [*times, hook("SessionEnd")]


def measure() -> dict[str, list[float]]:
    with Hub() as hub, tempfile.TemporaryDirectory() as folder:
        command = hook_command(f"{hub.url}/hooks/claude-code", Path(folder, "spool"))

        def check_stored(sessions: int) -> None:
            def stored() -> bool:
                runs = hub.get("/api/runs", status="cancelled")["runs"]
                return [run["toolCalls"] for run in runs] == [CALLS] * sessions

            hub.wait_for(stored, 120)

        times = {"hub up": milliseconds(command, "up", 1000)}
        times["hub up, 100 KB results"] = milliseconds(command, "large", 100_000)
        check_stored(2)
        os.kill(hub.pid, signal.SIGSTOP)
        try:
            times["hub frozen"] = milliseconds(command, "frozen", 1000)
        finally:
            os.kill(hub.pid, signal.SIGCONT)
        check_stored(3)
        hub.stop()
        times["hub down"] = milliseconds(command, "down", 1000)
        hub.start()
        check_stored(4)
    return times


def main() -> int:
    missed = False
    for name, times in measure().items():
        median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        missed |= median > TARGET_MS
        verdict = "OVER" if median > TARGET_MS else "within"
        print(f"{name:<24} median {median:5.1f} ms, p95 {p95:5.1f} ms   {verdict} {TARGET_MS} ms")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
