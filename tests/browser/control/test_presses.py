"""A press acts only on what was at that place long enough to be read.

The page's clock moves only when a test moves it, so a slow machine changes nothing.
"""

import itertools
import random

import pytest
from playwright.sync_api import expect

from tests.browser.agents import asking, button, commands, live_runs, needs, obedient, obey
from tests.browser.chromium import DESKTOP, PHONE

READ_MS = 1000
SAMPLE_MS = 20

# What a person would see, noted without any of the page's own code: whose Approve button is where
# they aim, and since when. Presses on anything else are dropped, since they would open a run.
WITNESS = """(sampleMs) => {
  const isApprove = (element) => element?.closest("button")?.textContent === "Approve";
  window.witness = { aim: null, call: null, since: 0, sent: [] };
  witness.look = () => {
    const at = witness.aim ? document.elementFromPoint(...witness.aim) : document.activeElement;
    const call = isApprove(at) ? at.closest(".ask").querySelector("dd").textContent : null;
    if (call !== witness.call) Object.assign(witness, { call, since: performance.now() });
    const looksLive = call !== null && at.ariaDisabled !== "true";
    return { call, looksLive, forMs: performance.now() - witness.since };
  };
  setInterval(witness.look, sampleMs);
  addEventListener("click", (event) => {
    if (isApprove(event.target)) return;
    event.stopPropagation();
    event.preventDefault();
  }, true);
  const { fetch } = window;
  window.fetch = (url, options) => {
    if (options.method === "POST") witness.sent.push(JSON.parse(options.body).waitId);
    return fetch(url, options);
  };
}"""
# The person has watched this button for as long as they like.
AIM = """(approve, byKey) => {
  const { x, y, width, height } = approve.getBoundingClientRect();
  witness.aim = byKey ? null : [x + width / 2, y + height / 2];
  if (byKey) approve.focus({ preventScroll: true });
  witness.look();
  witness.since = -Infinity;
  return witness.aim;
}"""


def stop_clock(page):
    page.clock.pause_at(page.evaluate("Date.now() + 3000") / 1000)
    # The page's time now outruns the hub's heartbeats, which it would take for a dead link.
    page.evaluate("() => { const now = Date.now(); Date.now = () => now; }")


def draw_until(shared, page, check):
    shared.wait_for(lambda: page.clock.run_for(SAMPLE_MS) or check(), timeout=30)


class Queue:
    """Approvals that look alike, so that each takes exactly the place of the one before."""

    def __init__(self, hub, in_one_run):
        self.hub, self.open, self.numbers = hub, {}, itertools.count(10)
        self.agent = obedient(hub, "queue") if in_one_run else None

    def add(self):
        id = f"rm-{next(self.numbers)}"
        agent = self.open[id] = self.agent or obedient(self.hub, "queue")
        call = agent.event("tool_start", toolCallId=id, toolName="shell", args={"command": id})
        agent.send_all([call, agent.event("wait_start", waitId=id, toolCallId=id, ask="approval")])
        return id

    def end(self, id):
        agent = self.open.pop(id)
        ends = [agent.event("wait_end", waitId=id), agent.event("tool_end", toolCallId=id)]
        agent.send_all(ends if self.agent else [*ends, agent.event("run_end")])


@pytest.mark.parametrize(
    ("device", "means", "in_one_run", "seed"),
    [
        (PHONE, "finger", False, 1),
        (PHONE, "finger", True, 2),
        (DESKTOP, "mouse", False, 3),
        (DESKTOP, "mouse", True, 4),
        (DESKTOP, "key", False, 5),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_no_timing_approves_what_was_not_read(shared, page, means, in_one_run, seed):
    rng = random.Random(seed)
    queue = Queue(shared, in_one_run)
    for _ in range(3):
        queue.add()
    page.clock.install()
    page.goto(shared.url)
    approve = button(needs(page), "Approve").first
    expect(approve).to_be_enabled()
    stop_clock(page)
    page.evaluate(WITNESS, SAMPLE_MS)
    acted = ignored = 0

    delays = [0, 150, 600, 900, 1200, 2900, 3100] * 2
    rng.shuffle(delays)
    for turn, delay in enumerate(delays):
        # Pointing elsewhere lets the list move, as half a minute of stillness would.
        page.locator(".link-state").dispatch_event("pointermove")
        first = min(queue.open)
        draw_until(shared, page, lambda id=first: first_call(page) == id)
        page.clock.run_for(READ_MS + 100)
        aim = approve.evaluate(AIM, means == "key")
        if turn % 4:
            queue.end(first)
        newest = queue.add()
        if turn % 4:
            draw_until(shared, page, lambda id=first: first_call(page) != id)
        page.clock.run_for(delay + rng.randrange(80))

        seen = page.evaluate("witness.look()")
        if means == "key":
            page.keyboard.press(rng.choice(["Enter", "Space"]))
        else:
            (page.touchscreen.tap if means == "finger" else page.mouse.click)(*aim)
        if seen["looksLive"]:
            shared.wait_for(lambda: page.evaluate("witness.sent.length"))
            assert seen["forMs"] >= READ_MS - SAMPLE_MS
            acted += 1
        elif seen["call"] != first:
            ignored += 1
        sent = page.evaluate("witness.sent.splice(0)")
        assert sent == ([seen["call"]] if seen["looksLive"] else [])
        for id in sent:
            assert obey(queue.open[id], "approve")["waitId"] == id
            queue.end(id)
        while len(queue.open) < 3:
            queue.add()
        if len(queue.open) > 3:
            queue.end(newest)
    assert acted >= 3
    assert ignored >= 3


def first_call(page):
    return page.evaluate("document.querySelector('.need dd')?.textContent")


def centre(control):
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("device", [PHONE], ids=["phone"])
def test_a_second_tap_some_seconds_later_finds_the_same_card(shared, page):
    first = asking(shared, "first", {"command": "ls"})
    second = asking(shared, "second", {"command": "rm -rf /"})
    page.clock.install()
    page.goto(shared.url)
    approve = button(needs(page), "Approve").first
    expect(approve).to_be_enabled()
    stop_clock(page)
    place = centre(approve)
    page.touchscreen.tap(*place)
    obey(first, "approve")
    first.send("wait_end", waitId="w")
    status = needs(page).first.locator(".need-head .status")
    draw_until(shared, page, lambda: status.text_content() == "Approved")
    for _ in range(10):
        page.clock.run_for(500)
        page.touchscreen.tap(*place)
    expect(needs(page).first).to_contain_text("Approved by admin")
    assert commands(second) == []


@pytest.mark.parametrize("means", ["mouse", "key"])
def test_a_press_that_began_too_early_does_nothing_however_long_it_is_held(shared, page, means):
    agent = asking(shared, "holder", {})
    page.clock.install()
    page.goto(shared.url)
    expect(button(live_runs(page), "Review…")).to_be_enabled()
    stop_clock(page)
    button(live_runs(page), "Review…").click()
    approve = button(page.get_by_role("dialog"), "Approve")
    page.clock.run_for(100)
    expect(approve).to_be_disabled()
    expect(approve).to_have_css("opacity", "0.45")
    approve.focus()
    page.mouse.move(*centre(approve))
    if means == "key":
        page.keyboard.down("Enter")
    else:
        page.mouse.down()
    page.clock.run_for(2 * READ_MS)
    expect(approve).to_be_enabled()
    if means == "key":
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")
    else:
        page.mouse.up()
    expect(page.locator(".toast")).to_contain_text("nothing was done")
    assert commands(agent) == []

    # A button that a dialog has just uncovered is new to its place too.
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.clock.run_for(100)
    expect(button(needs(page), "Approve")).to_be_disabled()
    page.clock.run_for(2 * READ_MS)
    button(needs(page), "Approve").click()
    obey(agent, "approve")
