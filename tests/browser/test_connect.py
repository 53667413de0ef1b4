"""The first minute: snippets that work as they are copied, and why an event was refused."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, button
from tests.support import call

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(ROOT),
    "NO_PROXY": "*",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
PYTHON, SHELL = [sys.executable, "-c"], ["sh", "-ec"]
NODE = ["node", "--input-type=module", "-e"]
# For each runtime, what runs its last snippet, and whether that must be seen to stream.
RUNTIMES = {
    "curl": (SHELL, True),
    "python": (PYTHON, True),
    "node": (NODE, True),
    "vercel-ai": (NODE, False),
    "ag-ui": (SHELL, False),
    "otel": (PYTHON, False),
    "langchain": (PYTHON, False),
    "openai-agents": (PYTHON, False),
    "pydantic-ai": (PYTHON, False),
}
# Notes each text that is drawn as streaming.
WATCH_STREAMING = """() => {
  window.streamed = new Set();
  new MutationObserver(() => {
    for (const text of document.querySelectorAll(".streaming")) streamed.add(text.textContent);
  }).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


def copy_snippets(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expect(page.locator(".guide pre").last).to_be_visible()
    copied = []
    for block in page.locator(".guide .block").all():
        block.get_by_role("button").click()
        shown = block.locator("pre").text_content()
        page.wait_for_function(
            "async text => await navigator.clipboard.readText() === text", arg=shown
        )
        copied.append(shown)
    return copied


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_snippet_gives_a_new_run_each_time(shared, page, require, tmp_path, runtime):
    command, streams = RUNTIMES[runtime]
    require("curl")
    if command is NODE:
        require("node")
        (tmp_path / "node_modules").mkdir()
        (tmp_path / "node_modules" / "ai").symlink_to(ROOT / "node_modules" / "ai7")
    page.goto(f"{shared.url}/connect?with={runtime}")
    *before, program = copy_snippets(page)
    for step in before:
        if "pip install" in step:
            assert (ROOT / step.splitlines()[0].split()[-1] / "pyproject.toml").exists()
        else:
            subprocess.run([*SHELL, step], check=True, cwd=tmp_path, env=ENVIRONMENT)
    page.evaluate(WATCH_STREAMING)
    # The second does not wait for the first, unless the first is being watched.
    with subprocess.Popen([*command, program], cwd=tmp_path, env=ENVIRONMENT) as first:
        if streams:
            page.wait_for_function("() => streamed.size > 1")
            first.wait()
        subprocess.run([*command, program], check=True, cwd=tmp_path, env=ENVIRONMENT, timeout=120)
    assert first.returncode == 0
    latest = page.get_by_role("list", name="Latest runs").get_by_role("link")
    expect(latest).to_have_text([re.compile("Completed")] * 2)
    latest.first.click()
    expect(page.locator(".run-title")).to_contain_text("Completed")
    # The hub warns a source whose named model reports no usage.
    detail = shared.get(page.url.replace(shared.url, "/api"))
    assert [call for call in detail["calls"] if call.get("model") and not call["usage"]] == []


@pytest.mark.parametrize("has_livehub", [True, False])
def test_the_client_is_never_installed_over_the_hub(shared, page, has_livehub):
    page.goto(f"{shared.url}/connect?with=langchain")
    pip = f'pip() {{ [ "$1" = show ] && return {int(not has_livehub)}; echo "$2"; }}\n'
    installed = subprocess.check_output([*SHELL, pip + copy_snippets(page)[0]], text=True).split()
    assert installed == (["langchain"] if has_livehub else ["./packaging/client", "langchain"])


def test_refusals_come_first_are_counted_and_show_their_event(hub, page):
    for n in range(70):
        Agent(hub, "fine", source=f"worker-{n}").send("run_end")
    agent = Agent(hub, "planner", source="laptop")
    bad = agent.event("tool_start", toolCallId="c", args={"password": "hunter2hunter2"})
    for _ in range(2):
        hub.send([bad] * 120, source="laptop")
    call(hub, "POST", "/api/events?source=other", content=b"{")
    for source in ("one", "two", "two"):
        Agent(hub, "typist", source=source).send("tool_strat")
    page.goto(f"{hub.url}/connect")
    refusals = page.get_by_role("list", name="Refused events").locator("> li")
    expect(refusals).to_have_count(2)
    expect(refusals.last).to_be_in_viewport()
    expect(page.get_by_role("list", name="Unknown types")).to_contain_text("one (1), two (2)")

    button(page, "Show more").click()
    expect(page.get_by_role("table", name="Sources").locator("tbody tr")).to_have_count(48)
    button(page, "Show more").press("Enter")
    page.get_by_role("link", name="240 refused").click()
    expect(refusals).to_have_text(
        [re.compile("laptop240 times.*toolName.*Type tool_start, run planner-1, agent planner")]
    )
    page.get_by_text("The latest event").click()
    expect(refusals.locator("pre")).to_contain_text('"password":"[redacted]"')
