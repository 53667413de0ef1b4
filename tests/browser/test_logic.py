import subprocess
from pathlib import Path


def test_the_logic_that_needs_no_browser(require):
    tests = Path(__file__).with_name("logic.test.mjs")
    done = subprocess.run([require("node"), "--test", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
