import json
import re
import resource
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, forgive, live_runs, needs
from tests.browser.chromium import retained
from tests.support import send_batch, socket

RECORDINGS = Path(__file__).parents[1] / "data" / "recordings" / "agentfootprint"
# The page works these out for itself where it needs them.
DERIVED = {"llmInFlight", "partial", "toolExecuting", "toolNames", "inTurn", "turnIndex"}
MIRRORED = "import('/static/store/hub.js').then(({hub}) => [...hub.latest.runs.values()])"
RECORD_SOCKET = """
window.WebSocket = class extends WebSocket {
  constructor(url) { super(url); window.socket = this; }
};"""

# A headless browser has no desktop and hides no tab, so these stand in for both.
RECORD_NOTIFICATIONS = """
window.notified = [];
window.Notification = class {
  static requestPermission = async () => "granted";
  constructor(title) { notified.push(title); }
};"""
HIDE = """() => {
  window.heldFrames = [];
  window.requestAnimationFrame = (callback) => heldFrames.push(callback);
  document.hasFocus = () => false;
}"""


def start_many(hub, names):
    events = [Agent(hub, name).event("llm_start") for name in names]
    assert hub.send(events)["accepted"] == len(events)


def test_tokens_stream_and_an_alert_appears_and_clears(hub, page):
    planner = Agent(hub, "planner").send("turn_start", userPrompt="When is high tide?")
    page.goto(hub.url)
    card = live_runs(page)
    expect(card).to_contain_text("When is high tide?")

    planner.send("llm_start", model="small").send("token", content="Let me")
    expect(card.locator(".streaming")).to_have_text("Let me")
    card.locator(".streaming").select_text()
    planner.send("token", content=" look")
    expect(card.locator(".streaming")).to_have_text("Let me look")
    assert page.evaluate("String(getSelection())").startswith("Let me")

    planner.send("llm_end").send("tool_start", toolCallId="c", toolName="search", slowAfterMs=50)
    expect(needs(page)).to_contain_text("search has run")
    expect(page).to_have_title("(1) Live · Livehub")
    expect(page.locator("link[rel=icon]")).to_have_attribute("href", re.compile("^data:"))

    planner.send("tool_end", toolCallId="c")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    expect(page).to_have_title("Live · Livehub")

    planner.send("run_end", status="cancelled", outcome="Stopped by its user")
    expect(page.locator(".ended")).to_contain_text("Stopped by its user")
    page.reload()
    expect(page.locator(".ended")).to_contain_text("Cancelled")


def test_find_the_hanging_call_among_many_and_silence_it(hub, page):
    start_many(hub, [f"worker-{n}" for n in range(300)])
    Agent(hub, "zebra").send("tool_start", toolCallId="c", toolName="migrate", slowAfterMs=1)
    page.goto(hub.url)
    expect(live_runs(page).first).to_contain_text("worker-0")
    assert live_runs(page).count() < 50

    page.get_by_role("button", name="Alerting 1").click()
    expect(live_runs(page)).to_have_text([re.compile("Slow.*zebra.*migrate")])
    page.reload()
    expect(live_runs(page)).to_have_count(1)
    page.go_back()
    expect(live_runs(page).first).to_contain_text("worker-0")

    needs(page).get_by_role("button", name="Acknowledge").click()
    expect(page).to_have_title("Live · Livehub")
    needs(page).get_by_role("button", name="Silence").click()
    page.get_by_label("for migrate, from any agent").check()
    page.get_by_role("dialog").get_by_role("button", name="Silence").click()
    page.get_by_role("link", name="1 silenced").click()
    (silence,) = hub.get("/api/silences")["silences"]
    assert silence["matchers"] == {"kind": "tool_slow", "toolName": "migrate"}

    page.get_by_role("list", name="Silences").get_by_role("button", name="End").click()
    expect(page.get_by_text("No silence is in force")).to_be_visible()
    assert [alert["silenced"] for alert in hub.get("/api/live")["alerts"]] == [False]


def test_silence_a_lost_source_with_several_agents(start_hub, page):
    hub = start_hub("--lost-after", "100ms")
    with socket(hub, "/ws/ingest?source=laptop") as ws:
        send_batch(ws, 1, [Agent(hub, name).event("llm_start") for name in "ab"])
    hub.wait_for(lambda: len(hub.get("/api/runs", status="lost")["runs"]) == 2)
    hub.wait_for(lambda: hub.get("/api/live")["alerts"])
    page.goto(hub.url)
    # This comes with a later answer, and moves the other buttons, which disarms them.
    expect(needs(page).get_by_role("button", name="End 2 runs")).to_be_enabled()
    needs(page).get_by_role("button", name="Silence").click()
    page.get_by_role("dialog").get_by_role("button", name="Silence").click()
    expect(page.get_by_role("link", name="1 silenced")).to_be_visible()


def test_one_failure_repeated_is_one_card_that_is_acknowledged_at_once(hub, page):
    for n in range(3):
        Agent(hub, "auditor", f"r{n}", sessionId=f"s{n}").send("error.fatal", error="Key expired")
    page.goto(hub.url)
    expect(needs(page)).to_have_text([re.compile("auditor.*3 runs.*Key expired")])
    expect(page).to_have_title("(1) Live · Livehub")
    needs(page).get_by_role("button", name="Acknowledge").click()
    expect(page).to_have_title("Live · Livehub")


def test_a_wait_needs_a_person_and_sub_agents_nest(hub, page):
    Agent(hub, "lead").send("tool_start", toolCallId="c", toolName="delegate")
    Agent(hub, "other").send("wait_start", reason="Deploy to production?")
    Agent(hub, "aide", parentRunId="lead-1").send("llm_start")
    Agent(hub, "ping", parentRunId="pong-1").send("llm_start")
    Agent(hub, "pong", parentRunId="ping-1").send("llm_start")
    page.goto(f"{hub.url}/?layout=table")
    expect(needs(page)).to_contain_text("Deploy to production?")
    expect(live_runs(page).locator(".who")).to_have_text(["lead", "aide", "other", "ping", "pong"])
    page.get_by_role("button", name="Cards").click()
    expect(live_runs(page).first.get_by_role("link")).to_contain_text(["lead", "aide"])


def test_rows_hold_still_under_the_pointer_and_while_paused(hub, page):
    start_many(hub, ["b", "c"])
    page.goto(f"{hub.url}/?layout=table")
    names = live_runs(page).locator(".who")
    names.last.hover()
    start_many(hub, ["a"])
    expect(names).to_have_text(["b", "c", "a"])
    page.mouse.move(700, 20)
    expect(names).to_have_text(["a", "b", "c"])

    page.get_by_role("button", name="Pause").click()
    Agent(hub, "a").send("token", content="Later").send("wait_start")
    # The title still counts, which shows that the page has heard.
    expect(page).to_have_title("(1) Live · Livehub")
    expect(live_runs(page).first).to_contain_text("Running")
    page.get_by_role("button", name="Resume").click()
    expect(live_runs(page).first).to_contain_text("Waiting")


def test_the_keyboard_alone_is_enough(hub, page):
    start_many(hub, [f"worker-{n}" for n in range(100)])
    page.goto(hub.url)
    expect(live_runs(page).first).to_be_visible()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)

    page.keyboard.press("/")
    page.keyboard.type("worker-7")
    expect(live_runs(page)).to_have_count(11)
    for key in ("Escape", "j", "j", "j", "k"):
        page.keyboard.press(key)
    start_many(hub, ["a-worker-7"])
    expect(live_runs(page)).to_have_count(12)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("worker-70")
    page.keyboard.press("Escape")
    expect(page.get_by_role("searchbox")).to_have_value("worker-7")


@pytest.mark.process
def test_lose_the_hub_and_recover(hub, page, complaints):
    writer = Agent(hub, "writer").send("llm_start").send("token", content="Before")
    page.goto(hub.url)
    expect(live_runs(page)).to_contain_text("Before")

    hub.kill()
    expect(page.get_by_role("alert")).to_contain_text("The hub cannot be reached")
    expect(page.locator(".stale")).to_contain_text("Before")
    expect(page).to_have_title(re.compile("offline"))

    hub.start()
    writer.send("token", content=" and after")
    expect(live_runs(page)).to_contain_text("Before and after")
    expect(page.locator(".link-state")).to_have_text("Connected")
    expect(page.locator(".stale")).to_have_count(0)
    forgive(complaints, "net::ERR_", "WebSocket connection")


@pytest.mark.process
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_page_says_why_the_hub_cannot_store_until_it_can(hub, page, complaints):
    writer = Agent(hub, "writer").send("llm_start")
    page.goto(hub.url)
    expect(live_runs(page)).to_have_count(1)

    resource.prlimit(hub.pid, resource.RLIMIT_FSIZE, (4096, -1))
    assert "error" in hub.send([writer.event("token", content="Refused")])
    expect(page.get_by_role("alert")).to_contain_text(re.compile("unhealthy: .*data folder"))

    resource.prlimit(hub.pid, resource.RLIMIT_FSIZE, (-1, -1))
    expect(page.get_by_role("alert")).to_have_count(0)
    writer.send("token", content="Stored")
    expect(live_runs(page)).to_contain_text("Stored")
    forgive(complaints, "503")


def test_a_silent_link_is_replaced_and_times_ignore_the_browsers_clock(hub, page):
    Agent(hub, "writer").send("llm_start")
    page.clock.install(time="2001-01-01T00:00:00")
    page.goto(hub.url)
    expect(live_runs(page).locator(".when")).to_have_text(re.compile(r"^[1-9]\d? s$"))
    with page.expect_websocket():
        # As when a laptop wakes: time has passed with nothing heard.
        page.clock.fast_forward("01:00:00")
    expect(page.locator(".link-state")).to_have_text("Connected")
    expect(live_runs(page).locator(".when")).to_have_text(re.compile(r"^[1-9]\d? s$"))


def test_a_storm_of_alerts_leaves_nothing_behind(hub, page):
    Agent(hub, "quiet").send("llm_start")
    page.goto(hub.url)

    def storm(waves):
        for wave in waves:
            agents = [Agent(hub, f"a{n}", f"r{wave}-{n}") for n in range(250)]
            start = {"toolCallId": "c", "toolName": "t", "slowAfterMs": 1, "args": "x" * 10_000}
            hub.send([agent.event("tool_start", **start) for agent in agents])
            expect(page).to_have_title("(1) Live · Livehub")
            expect(needs(page)).to_contain_text("250 runs")
            hub.send([agent.event("run_end") for agent in agents])
            expect(page).to_have_title("Live · Livehub")
        return retained(page)

    heap_before, _ = storm(range(2))
    heap, nodes = storm(range(2, 7))
    # These 1,250 runs hold 12 MB. Keeping them, or a row for each alert, would pass these limits.
    assert heap - heap_before < 5_000_000
    assert nodes < 3000


def test_a_background_tab_draws_nothing_but_still_counts_and_notifies(hub, page):
    planner = Agent(hub, "planner").send("llm_start")
    page.add_init_script(RECORD_NOTIFICATIONS)
    page.goto(hub.url)
    page.get_by_role("button", name="Desktop notifications").click()
    expect(page.get_by_role("button", name="Desktop notifications", pressed=True)).to_be_visible()

    page.evaluate(HIDE)
    hub.wait_for(lambda: page.evaluate("heldFrames.length"))
    planner.send_all([planner.event("token", content="x")] * 50)
    planner.send("tool_start", toolCallId="c", toolName="search", slowAfterMs=1)
    expect(page).to_have_title("(1) Live · Livehub")
    assert page.evaluate("notified") == ["Slow: planner"]
    assert page.evaluate("heldFrames.length") == 1
    expect(needs(page)).to_have_count(0)

    page.evaluate("heldFrames.pop()()")
    expect(live_runs(page)).to_contain_text("x" * 50)


def test_the_pages_copy_of_live_state_equals_the_hubs(hub, page):
    page.goto(f"{hub.url}/?layout=table")
    expect(page.locator(".link-state")).to_have_text("Connected")
    recordings = {path.stem: path.read_bytes().splitlines() for path in RECORDINGS.glob("*.jsonl")}
    assert recordings

    def comparable(runs):
        return {run["id"]: {key: run[key] for key in run.keys() - DERIVED} for run in runs}

    def same():
        return comparable(page.evaluate(MIRRORED)) == comparable(hub.get("/api/live")["runs"])

    for part in range(6):
        for source, lines in recordings.items():
            chosen = lines[len(lines) * part // 6 : len(lines) * (part + 1) // 6]
            hub.send([json.loads(line) for line in chosen], source=source)
        hub.wait_for(same, timeout=30)


@pytest.mark.parametrize("layout", ["table", "cards"])
def test_back_from_a_run_is_the_same_place_on_live(hub, page, layout):
    start_many(hub, [f"worker-{n}" for n in range(300)])
    page.goto(f"{hub.url}/?layout={layout}")
    expect(live_runs(page).first).to_be_visible()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    link = live_runs(page).get_by_role("link", name="worker-298")
    link.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("worker-298")
    page.go_back()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()


def test_acknowledging_shows_while_paused(hub, page):
    Agent(hub, "auditor").send("error.fatal", error="Key expired")
    page.goto(hub.url)
    expect(needs(page)).to_have_count(1)
    page.get_by_role("button", name="Pause").click()
    needs(page).get_by_role("button", name="Acknowledge").click()
    expect(needs(page).get_by_role("button", name="Acknowledged")).to_be_visible()


def test_a_reload_keeps_every_failure_and_the_long_run_that_just_ended(hub, page):
    marathon = Agent(hub, "marathon").send("llm_start")
    hub.send([Agent(hub, f"bad-{n}").event("error.fatal", error="No") for n in range(121)])
    hub.send([Agent(hub, f"good-{n}").event("run_end") for n in range(250)])
    (last,) = hub.get("/api/runs", limit=1)["runs"]
    hub.wait_for(lambda: hub.get("/api/live")["atMs"] > last["endedAtMs"])
    marathon.send("run_end")
    page.goto(f"{hub.url}/?q=marathon")
    expect(page.get_by_role("button", name="Failed 121")).to_be_visible()
    expect(page.locator(".ended")).to_contain_text("marathon")


def test_a_deleted_run_leaves_live_even_if_the_page_was_cut_off(hub, page):
    urls = [Agent(hub, name).send("error.fatal", error=f"{name} broke").url for name in "ab"]
    done = Agent(hub, "done").send("run_end").url

    def delete(url):
        httpx2.delete(url.replace("/runs/", "/api/runs/")).raise_for_status()

    page.add_init_script(RECORD_SOCKET)
    page.goto(hub.url)
    expect(page.locator(".ended")).to_have_count(3)
    delete(done)
    expect(page.locator(".ended")).to_have_count(2)
    delete(urls[0])
    expect(page.get_by_role("button", name="Failed 1")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("a broke")

    page.evaluate("socket.onmessage = null")
    delete(urls[1])
    page.evaluate("socket.close()")
    expect(page.get_by_role("button", name="Failed 0")).to_be_visible()
