"""Runs one of today's benchmarks on an earlier commit and on the working tree, in turn.

Machines differ fourfold, and one machine varies from minute to minute. A ratio of medians from
alternating runs does not.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import load

_ROOT = Path(__file__).parent.parent
# By what was measured and its unit, the value from each round.
_Figures = defaultdict[tuple[str, str], list[float]]


def compare(name: str, commit: str, rounds: int) -> None:
    before: _Figures = defaultdict(list)
    after: _Figures = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, ":!benchmarks"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        Path(folder, "benchmarks").symlink_to(_ROOT / "benchmarks")
        for _ in range(rounds):
            _run(name, Path(folder), before)
            _run(name, _ROOT, after)
    if not before or before.keys() != after.keys():
        sys.exit(f"{name} gave no figures that can be compared with {commit}")
    for (what, unit), values in after.items():
        old, new = statistics.median(before[what, unit]), statistics.median(values)
        each_round = ", ".join(
            f"{own / other:.2f}" for own, other in zip(values, before[what, unit], strict=True)
        )
        change = f"{load.amount(old, unit)} to {load.amount(new, unit)}"
        load.report(what, f"{change}: {new / old:.2f} of {commit} ({each_round})")


def _run(name: str, tree: Path, figures: _Figures) -> None:
    with tempfile.NamedTemporaryFile() as file:
        env = {**os.environ, "PYTHONPATH": str(tree), load.FIGURES_FILE: file.name}
        command = [sys.executable, "-m", "benchmarks", name]
        subprocess.run(command, cwd=tree, env=env, stdout=subprocess.DEVNULL, check=True)
        for what, unit, value in map(json.loads, file):
            figures[what, unit].append(value)
