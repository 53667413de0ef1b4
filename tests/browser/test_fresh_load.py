"""An open page equals a fresh load, whatever has happened to it and to the hub."""

import random
import time

import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, die, forgive
from tests.support import call

# Sockets that a test can cut off, and let through again.
CUTTABLE = """
window.WebSocket = class extends WebSocket {
  constructor(url) { super(window.cut ? `${url}/nowhere` : url); window.socket = this; }
};"""
# All the text, less what tells the time. A run that has ended may be in either list of runs.
READ = r"""() => {
  const texts = (selector) => [...document.querySelectorAll(selector)].map((element) =>
    element.textContent.replace(/just now|\d+ (m?s|min)( ago)?|\d+m \d+s/g, ""));
  return {
    title: document.title,
    counts: texts(".count"),
    needs: texts(".need, .resolved li"),
    runs: texts("a.run-row").sort(),
    rows: texts("tbody tr, .stack > li, button.span-row, .run-heading"),
  };
}"""
VIEWS = ("?layout=table", "alerts", "history")


class History:
    """Random things that agents and people do."""

    def __init__(self, hub, seed):
        self.hub, self.random, self.agents = hub, random.Random(seed), []

    def start(self):
        name, n = self.random.choice(["planner", "coder", "critic"]), len(self.agents)
        parent = self.random.choice([None, None, *self.agents[-1:]])
        meta = (
            {"parentRunId": parent.meta["runId"], "parentSource": parent.source} if parent else {}
        )
        agent = Agent(self.hub, name, f"r{n}", f"s{n}", sessionId=f"t{n}", **meta)
        self.agents.append(agent)
        events = [agent.event("turn_start", userPrompt=f"Task {n}"), agent.event("llm_start")]
        if self.random.random() < 0.3:
            die(self.hub, agent.source, events)
        else:
            agent.send_all(events)

    def work(self):
        tool = {"toolCallId": self.random.choice("ab")}
        type, payload = self.random.choice(
            [
                ("token", {"content": "word "}),
                ("llm_end", {"usage": {"input": 5, "output": 2}, "costUsd": 0.01}),
                ("tool_start", {**tool, "toolName": "search", "slowAfterMs": 1}),
                ("tool_start", {**tool, "toolName": "fetch", "slowAfterMs": 1}),
                ("tool_end", {**tool, "error": self.random.random() < 0.3}),
                ("wait_start", {"reason": "May I?"}),
                ("wait_end", {}),
                ("run_end", {}),
                ("error.fatal", {"error": "It broke"}),
            ]
        )
        self.random.choice(self.agents).send(type, **payload)

    def tend(self):
        alerts, runs = self.hub.get("/api/live")["alerts"], self.hub.get("/api/runs")["runs"]
        choice, pick = self.random.random(), self.random.random()
        if choice < 0.4 and alerts:
            call(
                self.hub, "POST", f"/api/alerts/{alerts[int(pick * len(alerts))]['id']}/acknowledge"
            )
        elif choice < 0.5:
            silence = {"matchers": {"agent": "critic"}, "durationMs": 600_000}
            call(self.hub, "POST", "/api/silences", json=silence)
        elif runs:
            call(self.hub, "DELETE", f"/api/runs/{runs[int(pick * len(runs))]['id']}")

    def go_on(self, steps):
        self.start()
        for step in self.random.choices([self.start, self.work, self.tend], [1, 10, 2], k=steps):
            step()


def assert_equals_a_fresh_load(page, other):
    """Both pages catch up by themselves, so this waits. One that is wrong stays wrong."""
    other.goto(page.url)
    expect(other.locator(".link-state")).to_have_text("Connected")
    expect(other.locator(".loading")).to_have_count(0)
    deadline, agreed = time.monotonic() + 30, 0
    while agreed < 3:
        seen, loaded = page.evaluate(READ), other.evaluate(READ)
        assert seen == loaded or time.monotonic() < deadline, (page.url, seen, loaded)
        agreed = agreed + 1 if seen == loaded else 0
        page.wait_for_timeout(100)
    assert seen["runs"] or seen["rows"]


@pytest.mark.process
@pytest.mark.parametrize("seed", [1, 2])
def test_an_open_page_equals_a_fresh_load(start_hub, page, complaints, seed):
    hub = start_hub("--lost-after", "50ms")
    history = History(hub, seed)
    history.go_on(15)
    page.context.add_init_script(CUTTABLE)
    pages = [page, *(page.context.new_page() for _ in VIEWS)]
    watched = Agent(hub, "watched").send("turn_start")
    for tab, url in zip(
        pages, [*(f"{hub.url}/{view}" for view in VIEWS), watched.url], strict=True
    ):
        tab.set_viewport_size({"width": 1440, "height": 3000})
        tab.goto(url)
        expect(tab.locator(".link-state")).to_have_text("Connected")

    def cut_off():
        for tab in pages:
            tab.evaluate("window.cut = true; socket.onmessage = null; socket.close()")
        history.go_on(25)
        for run in hub.get("/api/runs", status="lost")["runs"][:1]:
            Agent(hub, run["agent"], run["runId"], run["source"]).send("run_end")
        for tab in pages:
            tab.evaluate("window.cut = false; dispatchEvent(new Event('online'))")

    def paused():
        for tab in pages:
            tab.keyboard.press("p")
        history.go_on(25)
        for tab in pages:
            tab.keyboard.press("p")

    def restarted():
        hub.kill()
        hub.start()
        history.go_on(25)

    other = page.context.new_page()
    other.set_viewport_size({"width": 1440, "height": 3000})
    for n, upset in enumerate(history.random.sample([cut_off, paused, restarted], 3)):
        watched.send_all(watched.call(f"c{n}", "step", error=n == 1))
        upset()
        for tab in pages:
            assert_equals_a_fresh_load(tab, other)
    # A paused page asks what came of a wait, whose run may be deleted at that very moment.
    forgive(complaints, "net::ERR_", "WebSocket connection", "404")


def test_failures_past_what_is_listed_are_counted_by_the_hub(hub, page):
    page.goto(f"{hub.url}/?layout=table")
    expect(page.locator(".link-state")).to_have_text("Connected")
    failing = [Agent(hub, "bad", f"r{n}", sessionId=f"s{n}") for n in range(1250)]
    hub.send([agent.event("error.fatal", error="No") for agent in failing])
    for _ in range(2):
        expect(page.get_by_role("button", name="Failed 1,250")).to_be_visible()
        expect(page.get_by_text("250 earlier runs are not listed here")).to_be_visible()
        page.reload()
