"""A released commit's source, and the comparison that lets newer versions add fields."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

# The releases that stored formats 1 and 2.
FIRST, SECOND = "7c59986", "c361512"
ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "data" / "released"


def unpack(folder, commit=FIRST):
    command = ["git", "archive", "--format=zip", commit, "hub", "static", "templates"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{commit} is not in this clone; try `git fetch --unshallow`")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)
    return Path(folder)


def run_python(source, *arguments, **variables):
    """Run Python with the `hub` package that is in `source`, and return what it printed."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HUB_")}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=source,
        env={**inherited, "PYTHONPATH": str(source), **variables},
        capture_output=True,
        text=True,
        timeout=150,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def differences(released, today, path=""):
    """Each place where `today` has lost or changed something. It may have more fields."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            yield from differences(value, today.get(key, "<missing>"), f"{path}.{key}")
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif today != (pytest.approx(released, rel=1e-14) if type(released) is float else released):
        yield f"{path}: was {released!r:.400}, is {today!r:.400}"
