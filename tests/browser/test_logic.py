import json
import subprocess
from pathlib import Path

from hub.parsing.errors import read_error
from tests.parsing.test_errors import REASONS, raised


def test_the_logic_that_needs_no_browser(require):
    tests = Path(__file__).with_name("logic.test.mjs")
    done = subprocess.run([require("node"), "--test", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_page_and_the_hub_pick_the_same_line_of_an_error(require):
    errors = [text for text, _ in REASONS if "\n" in text] + [raised(lambda: {}["price"])[0]]
    module = Path(__file__).parents[2] / "static" / "lib" / "errors.js"
    program = f"""import {{ cause }} from "{module.as_uri()}";
        console.log(JSON.stringify({json.dumps(errors)}.map(cause)));"""
    picked = subprocess.check_output([require("node"), "--input-type=module", "-e", program])
    assert json.loads(picked) == [read_error(error).reason for error in errors]
