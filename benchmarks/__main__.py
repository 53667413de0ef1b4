"""Runs the benchmarks that are named, or all of them. Linux only: they read /proc."""

import os
import platform
import subprocess
import sys

import uvloop

from benchmarks import erasure, large, latency, memory, projects, rules, scaling, throughput

HUB = {
    "tokens": throughput.tokens,
    "tool-calls": throughput.tool_calls,
    "large-results": large.results,
    "otlp": large.otlp,
    "large-state": large.state,
    "many-runs": latency.many_runs,
    "commands": latency.commands,
    "many-viewers": latency.many_viewers,
    "flood": latency.beside_a_flood,
    "projects": projects.projects,
    "growth": scaling.growth,
    "history": scaling.history,
    "erasure": erasure.erasure,
    "rules": rules.rules,
    "memory": memory.memory,
    "soak": memory.soak,
}
# These are programs of their own, with their own flags.
OTHERS = ["blocks", "client", "cluster", "conversation", "hooks", "masks", "page", "usage"]


def main(names: list[str]) -> None:
    if unknown := set(names) - {*HUB, *OTHERS}:
        sys.exit(f"no benchmark is called {unknown.pop()}; there are {', '.join([*HUB, *OTHERS])}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in names or [*HUB, *OTHERS]:
        if name in HUB:
            uvloop.run(HUB[name]())
        else:
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False)


main(sys.argv[1:])
