"""Runs the benchmarks that are named, or all of them. Linux only: they read /proc."""

import argparse
import os
import pkgutil
import platform
import subprocess
import sys

import uvloop

from benchmarks.compare import compare

# Imported only when named, since an earlier commit's hub may lack what the others import.
HUB = {
    "tokens": "throughput:tokens",
    "tool-calls": "throughput:tool_calls",
    "large-results": "large:results",
    "otlp": "large:otlp",
    "large-state": "large:state",
    "departure": "large:departure",
    "many-runs": "latency:many_runs",
    "commands": "latency:commands",
    "many-viewers": "latency:many_viewers",
    "flood": "latency:beside_a_flood",
    "projects": "projects:projects",
    "growth": "scaling:growth",
    "long-runs": "scaling:long_runs",
    "history": "scaling:history",
    "erasure": "erasure:erasure",
    "rules": "rules:rules",
    "memory": "memory:memory",
    "soak": "memory:soak",
}
# These are programs of their own, with their own flags.
OTHERS = [
    "blocks",
    "client",
    "cluster",
    "conversation",
    "hooks",
    "masks",
    "page",
    "search",
    "usage",
]


def main() -> None:
    known = [*HUB, *OTHERS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--against", metavar="COMMIT", help="run in turn with this commit's hub")
    parser.add_argument("--rounds", type=int, default=3, help="how often, with --against")
    given = parser.parse_args()
    if unknown := set(given.names) - set(known):
        parser.error(f"no benchmark is called {unknown.pop()}; there are {', '.join(known)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in given.names or known:
        if given.against:
            compare(name, given.against, given.rounds)
        elif name in HUB:
            uvloop.run(pkgutil.resolve_name(f"benchmarks.{HUB[name]}")())
        else:
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False)


main()
