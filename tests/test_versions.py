"""Software that is too old or too new stops the hub with one sentence."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from hub.versions import MAX_TESTED


def test_the_package_asks_for_the_versions_that_the_hub_checks():
    project = (Path(__file__).parents[1] / "pyproject.toml").read_text()
    for name, (major, minor) in MAX_TESTED.items():
        assert re.search(rf'"{name}\b[^"]*,<{major}\.{minor + 1}"', project)


@pytest.mark.parametrize(
    ("pretence", "sentence"),
    [
        (
            "import sqlite3 as s; s.sqlite_version, s.sqlite_version_info = '3.33.0', (3, 33, 0)",
            "this Python has SQLite 3.33.0, and the hub needs 3.34 or later; ",
        ),
        (
            "import hub.versions; hub.versions.version = lambda name: '1.0.0rc1'",
            "uvicorn 1.0.0rc1 is newer than this Livehub supports; ",
        ),
    ],
)
def test_the_hub_says_why_it_does_not_start(tmp_path, pretence, sentence):
    program = f"{pretence}; from hub.cli import main; main()"
    command = [sys.executable, "-c", program, "serve", "--port", "0", "--data", tmp_path / "data"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith(f"livehub: {sentence}")
    assert not (tmp_path / "data").exists()
