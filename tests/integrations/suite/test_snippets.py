"""The Connect page's snippets for frameworks that are slow to load, or are installed apart.

They run in this process, which has loaded them. tests/browser/test_connect.py runs the others.
"""

import subprocess

import pytest

from tests.integrations.suite.runtimes import IS_APART
from tests.support import ROOT

PRINT_SNIPPET = """
import { snippets } from "./static/views/connect/snippets.js";
const guide = snippets("URL", false).find(({ id }) => id === process.argv[1]);
console.log(guide.steps.at(-1)[1]);
"""


@pytest.mark.usefixtures("setup")
@pytest.mark.parametrize("runtime", ["google-adk", "strands"] if IS_APART else ["litellm"])
def test_a_snippet_gives_a_run(runtime, client, view, require):
    require("node")
    command = ["node", "--input-type=module", "-e", PRINT_SNIPPET, runtime]
    snippet = subprocess.check_output(command, cwd=ROOT, text=True)
    exec(snippet.replace('Client("URL")', "client"), {"client": client})
    run = view.run()
    assert (run["status"], run["prompt"]) == ("completed", "When is high tide?")
    assert run["output"] == "High tide is at 06:12."
