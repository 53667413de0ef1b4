import json
import re
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, details, forgive, steps
from tests.hubs import ThreadHub

INPUTS = Path(__file__).parents[1] / "data" / "inputs"


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as hub:
        yield hub


def test_open_a_live_run_and_watch_its_waterfall_grow(hub, page):
    agent = Agent(hub, "grower").send("turn_start", userPrompt="Plan the trip")
    agent.send("llm_start", model="small").send("token", content="First,")
    page.goto(f"{hub.url}/?q=grower")
    page.get_by_role("link", name="grower").click()
    labels = steps(page).locator(".span-label")
    expect(labels).to_have_text(["Turn 1", "small"])

    steps(page).last.click()
    agent.send("token", content=" the trains")
    expect(details(page)).to_contain_text("First, the trains")
    agent.send("llm_end", usage={"input": 1200, "output": 34}, costUsd=0.25)
    expect(details(page)).to_contain_text("1,200 in, 34 out")
    expect(details(page)).to_contain_text("$0.25")

    agent.send("tool_start", toolCallId="a", toolName="trains")
    agent.send("tool_start", toolCallId="b", toolName="hotels")
    expect(labels).to_have_text(["Turn 1", "small", "trains", "hotels"])
    bar = steps(page).last.locator(".bar")
    width = bar.bounding_box()["width"]
    hub.wait_for(lambda: bar.bounding_box()["width"] > width + 5, timeout=30)

    agent.send("tool_end", toolCallId="a", error="No trains today")
    expect(steps(page).nth(2)).to_contain_text("No trains today")
    agent.send("error.fatal", error="Gave up")
    expect(page.locator(".run-title")).to_contain_text("Failed")
    expect(steps(page).filter(has_text="Running")).to_have_count(0)
    expect(steps(page).filter(has_text="Alert: Failed")).to_have_count(1)


def test_search_for_a_past_run_scrub_through_it_and_download_it(hub, page):
    Agent(hub, "decoy").send("turn_start", userPrompt="Bake bread").send("run_end")
    agent = Agent(hub, "sailor")
    agent.send_all(
        [
            agent.event("turn_start", 0, userPrompt="Chart the estuary"),
            *agent.call("a", "soundings", 0, 4000),
            *agent.call("b", "tide_table", 6000, 10_000, result="High at 06:12"),
            agent.event("turn_end", 10_000, finalContent="Leave at dawn"),
            agent.event("run_end", 10_000),
        ]
    )
    page.goto(f"{hub.url}/history")
    rows = page.get_by_role("table", name="Runs").locator("tbody tr")
    expect(rows.filter(has_text="decoy")).to_be_visible()
    page.get_by_role("searchbox").fill("estua")
    expect(rows).to_have_text([re.compile("sailor")])
    page.get_by_role("img", name="Runs over time").locator(".column:has(span)").last.click()
    expect(page).to_have_url(re.compile(r"q=estua&since=\d+&until=\d+"))
    page.reload()
    rows.get_by_text("Chart the estuary").click()

    scrubber = page.get_by_role("slider", name="Scrub through the run")
    open_now = details(page).locator(".who")
    scrubber.fill("2000")
    expect(open_now).to_have_text(["Turn 1", "soundings"])
    scrubber.fill("8000")
    expect(open_now).to_have_text(["Turn 1", "tide_table"])

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_now.last.click()
    page.get_by_role("button", name="Copy result").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "High at 06:12"

    page.get_by_role("button", name="Transcript").click()
    expect(page.locator(".message p")).to_have_text(["Chart the estuary", "Leave at dawn"])

    with page.expect_download() as download:
        page.get_by_role("link", name="Download trajectory").click()
    assert "tide_table" in json.dumps(json.loads(download.value.path().read_text()))


def test_a_run_of_5000_calls_draws_only_what_is_in_sight(hub, page):
    agent = Agent(hub, "marathon")
    calls = (agent.call(f"c{n}", f"step_{n}", n * 10, n * 10 + 8) for n in range(5000))
    agent.send_all([event for call in calls for event in call])
    page.goto(f"{agent.url}?item=4000")
    expect(steps(page).and_(page.locator("[aria-pressed=true]"))).to_be_in_viewport()
    assert steps(page).count() < 70

    with page.expect_response(lambda response: "after=" in response.url) as refetch:
        agent.send("tool_start", 50_000, toolCallId="last", toolName="finish_line")
    assert len(refetch.value.json()["calls"]) <= 1
    expect(steps(page).first.locator("..")).to_have_attribute("aria-setsize", "5001")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Go to the latest").click()
    page.mouse.move(0, 0)
    expect(steps(page).filter(has_text="finish_line")).to_be_in_viewport()

    calls = (agent.call(f"e{n}", f"encore_{n}", 50_010 + n, 50_011 + n) for n in range(40))
    agent.send_all([event for call in calls for event in call])
    expect(steps(page).filter(has_text="encore_39")).to_be_in_viewport()


def test_big_integers_keep_their_digits(hub, page):
    start, *rest = (INPUTS / "odd-values.jsonl").read_bytes().splitlines()
    ingest = f"{hub.url}/api/events?source=odd"
    httpx2.post(ingest, content=start).raise_for_status()
    page.goto(f"{hub.url}/?q=ledger")
    expect(page.locator(".tool-args")).to_contain_text("118204937561203457")

    httpx2.post(ingest, content=b"\n".join(rest)).raise_for_status()
    page.goto(Agent(hub, "odd", "odd", source="odd").url)
    steps(page).click()
    expect(details(page)).to_contain_text('"account": 118204937561203457,')
    expect(details(page)).to_contain_text('"huge": 18446744073709551617,')
    expect(details(page)).to_contain_text('"ratio": "NaN"')
    expect(details(page)).to_contain_text("left␀right \ufffd end")


def test_a_run_that_does_not_exist_says_so(hub, page, complaints):
    page.goto(f"{hub.url}/runs/nothing")
    expect(page.get_by_text("There is no such run")).to_be_visible()
    forgive(complaints, "404")


def test_events_keep_coming_after_show_more(hub, page):
    agent = Agent(hub, "chatty")
    agent.send_all([event for n in range(110) for event in agent.call(f"c{n}", f"step_{n}")])
    page.goto(f"{agent.url}?tab=events")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("details")).to_have_count(220)

    with page.expect_request(re.compile("/events")) as refetch:
        agent.send("run_end")
    assert "cursor=200" in refetch.value.url
    expect(page.locator("details")).to_have_count(221)


def test_a_late_cost_or_end_reaches_a_call_that_has_closed(hub, page):
    agent = Agent(hub, "tardy")
    agent.send_all(agent.call("a", "early")).send("llm_start").send("llm_end", content="Done")
    agent.send("tool_start", toolCallId="b", toolName="search")
    page.goto(f"{agent.url}?item=2")
    expect(details(page)).to_contain_text("Done")

    expect(page.locator(".link-state")).to_have_text("Connected")
    # The first snapshot may cost one whole reading, which would hide what is asked for next.
    page.wait_for_event("request", lambda request: "after=3" in request.url)
    with page.expect_request(re.compile(r"\?after=1$")):
        agent.send("llm_cost", costUsd=0.42)
    expect(details(page)).to_contain_text("$0.42")

    steps(page).last.click()
    agent.send("run_end")
    expect(details(page)).to_contain_text("Interrupted")
    agent.send("tool_end", toolCallId="b", result="Found at last")
    expect(details(page)).to_contain_text("Found at last")


def test_a_wait_counts_in_the_runs_time_but_not_in_a_calls(hub, page):
    agent = Agent(hub, "payer")
    start = agent.event("tool_start", toolCallId="c", toolName="approve")
    agent.send_all([agent.event("turn_start"), start, agent.event("wait_start", toolCallId="c")])
    page.goto(f"{agent.url}?item=2")
    times = steps(page).locator(".span-time")
    expect(times).to_have_text(["0 s", "0 s", re.compile(r"^[1-9]\d* s$")])
    expect(steps(page).nth(1).locator(".tag")).to_have_text("Waiting")
    expect(details(page)).to_contain_text(re.compile("StateWaiting.*So far0 s"))

    agent.send("tool_end", toolCallId="c").send("run_end")
    expect(page.locator(".run-title")).to_contain_text("Completed")
    expect(page.locator(".figures")).to_contain_text(re.compile(r"Time[\d.]+ s"))
