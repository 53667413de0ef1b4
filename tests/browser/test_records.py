"""History, Tools, Decisions, Alerts and Connect."""

import json
import re
import socket

import httpx2
from playwright.sync_api import expect

from tests.browser.agents import Agent, press


def test_a_tool_shows_its_record_and_why_its_threshold_is_what_it_is(hub, page):
    agent = Agent(hub, "planner")
    for n in range(4):
        agent.send_all(agent.call(f"c{n}", "search", durationMs=100_000, error=n == 0))
    agent.send_all(agent.call("r", "read_file", durationMs=3))
    page.goto(f"{hub.url}/tools")
    row = page.get_by_role("row").filter(has_text="search")
    expect(row.get_by_role("cell")).to_contain_text(["search", "4", "75%", "3m 20s"])
    page.get_by_role("link", name="read_file").click()
    (threshold,) = hub.get("/api/thresholds", toolName="read_file")["thresholds"]
    expect(page.get_by_role("complementary")).to_contain_text(threshold["reason"])


def test_a_tool_whose_calls_all_hung_comes_first(hub, page):
    agent = Agent(hub, "planner")
    for n in range(3):
        agent.send_all(agent.call(f"c{n}", "search", durationMs=100_000, error=True))
    agent.send("tool_start", toolCallId="d", toolName="deploy").send("run_end")
    page.goto(f"{hub.url}/tools")
    for order in ("", "slow", "failing"):
        page.get_by_label("Order").select_option(order)
        expect(page.locator("a.row-link")).to_have_text(["deploy", "search"])


def test_record_a_decisions_outcome(hub, page):
    agent = Agent(hub, "fixer").send(
        "decision",
        decisionId="d1",
        task="Mend the build",
        decisionType="tool_selection",
        reasoning="The lock file is stale",
        expectedOutcome="A green build",
        alternatives=[{"option": "Revert", "reason": "Loses the feature"}],
        confidence=0.8,
    )
    agent.send("tool_start", toolCallId="c", toolName="relock", decisionId="d1")
    agent.send("tool_end", toolCallId="c")
    page.goto(f"{hub.url}/decisions")
    page.get_by_role("link", name="Mend the build").click()
    details = page.get_by_role("complementary")
    for text in ("The lock file is stale", "Loses the feature", "A green build", "relock"):
        expect(details).to_contain_text(text)

    page.get_by_role("button", name="Record the outcome").click()
    expect(page.get_by_role("radio")).to_have_count(4)
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.get_by_role("radio").first).to_be_focused()
    page.get_by_role("radio", name="Failure").check()
    page.get_by_label("What happened").fill("Still red")
    page.get_by_label("Notes").fill("line1\nline2")
    page.mouse.click(5, 5)
    page.get_by_role("button", name="Record", exact=True).click()
    expect(details).to_contain_text("Still red")
    expect(page.get_by_role("img", name="80% confident, 0% successful")).to_be_visible()
    (decision,) = hub.get("/api/decisions")["decisions"]
    assert (decision["outcome"], decision["actualResult"]) == ("failure", "Still red")

    page.get_by_role("button", name="Change the outcome").click()
    page.get_by_role("radio", name="Abandoned").check()
    page.get_by_role("button", name="Record", exact=True).click()
    expect(details).to_contain_text("Abandoned")
    assert hub.get("/api/decisions")["decisions"][0]["notes"] == "line1\nline2"


def test_alerts_show_past_ones_failed_deliveries_and_new_silences(start_hub, page):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = start_hub("--webhook", f"http://127.0.0.1:{deaf.getsockname()[1]}/hook")
        agent = Agent(hub, "planner")
        agent.send("tool_start", toolCallId="c", toolName="search", slowAfterMs=1)
        page.goto(f"{hub.url}/alerts")
        expect(page.get_by_role("table", name="Firing alerts")).to_contain_text("search has run")
        agent.send("tool_end", toolCallId="c")
        expect(page.get_by_role("table", name="Resolved alerts")).to_contain_text("search ran past")
        expect(page.get_by_role("list", name="Deliveries")).to_contain_text("Retrying")
        page.goto(f"{hub.url}/alerts?kind=run_failed")
        expect(page.get_by_text("No resolved alert matches")).to_be_visible()
        expect(page.get_by_role("list", name="Deliveries")).to_contain_text("Slow, planner, search")

    page.get_by_role("button", name="New silence").click()
    submit = page.get_by_role("dialog").get_by_role("button", name="Silence")
    expect(submit).to_have_text("Silence everything")
    page.get_by_role("textbox", name="Agent").fill(" batch-* ")
    expect(submit).to_have_text("Silence")
    page.get_by_role("textbox", name="Agent").fill(" ")
    expect(submit).to_have_text("Silence everything")
    page.get_by_role("textbox", name="Agent").fill(" batch-* ")
    page.get_by_label("Comment").fill("Nightly load")
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Silences")).to_contain_text("agent: batch-*")
    expect(page.get_by_role("list", name="Silences")).to_contain_text("Nightly load")
    assert hub.get("/api/silences")["silences"][0]["matchers"] == {"kind": "*", "agent": "batch-*"}

    press(page.get_by_role("button", name="End", exact=True))
    expect(page.get_by_text("No silence is in force")).to_be_visible()
    expect(page.get_by_role("button", name="New silence")).to_be_focused()


def test_an_empty_hub_opens_on_connect_and_tells_why_an_event_was_refused(hub, page):
    page.goto(hub.url)
    expect(page).to_have_url(f"{hub.url}/connect")
    expect(page.get_by_text("Waiting for the first event")).to_be_visible()

    agent = Agent(hub, "planner")
    events = [agent.event("tool_start", toolCallId="c"), agent.event("tool_strat")]
    httpx2.post(f"{hub.url}/api/events?source=laptop", json=events)
    expect(page.get_by_role("list", name="Refused events")).to_contain_text("toolName")
    expect(page.get_by_role("list", name="Unknown types")).to_contain_text("mean tool_start?")
    expect(page.get_by_role("table", name="Sources")).to_contain_text("laptop")


def test_history_says_when_a_late_node_lacks_the_past(hub, page):
    page.route(
        "**/healthz", lambda route: route.fulfill(json={"historySinceMs": 1_700_000_000_000})
    )
    page.goto(f"{hub.url}/history")
    expect(page.get_by_text("part of the history from before Nov")).to_be_visible()


def test_back_from_a_run_is_the_same_place_in_history(hub, page):
    hub.send([Agent(hub, f"past-{n}").event("run_end") for n in range(120)])
    page.goto(f"{hub.url}/history")
    page.get_by_role("button", name="Show more").click()
    link = page.get_by_role("link", name="past-40", exact=True)
    link.focus()
    scrolled = page.evaluate("scrollY")
    for back in (page.go_back, lambda: page.keyboard.press("Escape")):
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("past-40")
        back()
        expect(link).to_be_focused()
        expect(page.locator("tbody tr")).to_have_count(100)
        assert page.evaluate("scrollY") == scrolled > 0


def test_the_last_show_more_passes_the_focus_to_the_first_new_row(hub, page):
    hub.send([Agent(hub, f"past-{n}").event("run_end") for n in range(60)])
    page.goto(f"{hub.url}/history")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.get_by_role("link", name="past-9", exact=True)).to_be_focused()


def test_the_agent_menu_has_agents_whose_runs_are_not_loaded(hub, page):
    Agent(hub, "rare").send("run_end")
    hub.send([Agent(hub, "busy", f"r{n}").event("run_end") for n in range(60)])
    page.goto(f"{hub.url}/history")
    page.get_by_role("combobox", name="Agent").select_option("rare")
    expect(page.locator("tbody tr")).to_have_text([re.compile("rare")])


def test_an_alert_of_a_kind_that_the_page_has_never_heard_of(hub, page):
    Agent(hub, "planner").send("tool_start", toolCallId="c", toolName="search", slowAfterMs=1)
    hub.wait_for(lambda: hub.get("/api/alerts")["alerts"])
    snapshot = {"type": "snapshot", "problem": None, "demo": False, **hub.get("/api/live")}
    snapshot["alerts"][0] |= {"kind": "quota_low", "severity": "critical", "message": "3 are left."}
    page.route_web_socket("**/ws/live*", lambda socket: socket.send(json.dumps(snapshot)))
    for path in ("/", "/alerts", f"/runs/{snapshot['runs'][0]['id']}"):
        page.goto(hub.url + path)
        expect(page.locator(".status[data-tone=bad]", has_text="Quota low").first).to_be_visible()
        expect(page.get_by_text("3 are left.").first).to_be_visible()
