"""Errors by cause, usage and comparing versions, on a desktop and on a phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, details
from tests.browser.chromium import DESKTOP, PHONE
from tests.history.query.figures.test_comparison import send_version
from tests.history.query.figures.test_errors import send_outage
from tests.history.worked_case import EVENING, HOUR, model_call
from tests.hubs import ThreadHub
from tests.support import event, only_run

on_both_screens = pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])


def send_midnight(hub):
    """Ann's run spends $20 before midnight and $20 after it. Bob's spends $2 after it."""
    times = EVENING + 49 * HOUR, EVENING + 51 * HOUR
    for user, at, cost in ("ann", times[0], 20), ("ann", times[1], 20), ("bob", times[1], 2):
        meta = {"recordedAtMs": at, "agent": "night", "concurrent": True, "labels": {"user": user}}
        hub.send(model_call(user, "large", cost, meta))


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--retain", "9999d") as hub:
        send_outage(hub)
        send_version(hub, "1.9", tools=3)
        send_version(hub, "1.10", cost=2, failing=20)
        send_midnight(hub)
        hub.send(model_call("big", "large", 1234.56, {"agent": "spender", "concurrent": True}))
        hub.send([event("run_end", "big")])
        Agent(hub, "unlucky", recordedAtMs=EVENING).send("run_start").send(
            "run_end", status="interrupted"
        )
        yield hub


def row(page, table, text):
    return page.get_by_role("table", name=table).get_by_role("row").filter(has_text=text)


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    expect(page.get_by_role("link", name="Connect")).to_be_in_viewport(ratio=1)


@on_both_screens
def test_a_cause_is_one_press_from_an_example_call(hub, page):
    page.goto(f"{hub.url}/usage")
    page.get_by_role("link", name="Errors").click()
    cause = row(page, "Errors", "529")
    expect(cause).to_contain_text(re.compile("large.*planner, writer · version 2, 1"))
    expect(cause.get_by_role("img", name="Failures over time: 3, 0")).to_be_visible()
    expect(cause.locator("time").first).to_contain_text("Mar")
    assert_fits(page)
    cause.get_by_role("link", name="529").click()
    expect(details(page)).to_contain_text("request req_2A1b2")

    page.go_back()
    row(page, "Errors", "fetch").get_by_role("link", name="2", exact=True).click()
    expect(page.get_by_role("table", name="Runs").locator(".main-column bdi")).to_have_text(
        ["r1", "r0"]
    )
    expect(page.get_by_role("button", name="Remove the filter Tool: fetch")).to_be_visible()


@on_both_screens
def test_two_versions_stand_side_by_side(hub, page):
    page.goto(f"{hub.url}/usage")
    page.get_by_label("Compare by a label").select_option("label:version")
    expect(row(page, "Usage", "1.10")).to_contain_text("40 sub-agent runs")
    cost = row(page, "Side by side", "Cost").get_by_role("cell")
    expect(cost).to_contain_text(["Cost", "$1.50", "$2.50", "Higher+$0.694 to +$1.31"])
    failed = row(page, "Side by side", "Failed").get_by_role("cell")
    expect(failed).to_contain_text(["Failed", "0%", "50%", "Higher"])
    expect(row(page, "Side by side", "Duration")).to_contain_text("No clear difference")
    expect(row(page, "Side by side", "Tool calls")).to_contain_text("Lower")
    assert_fits(page)
    page.get_by_label("Second value").select_option("2")
    expect(failed).to_contain_text(["Failed", "0%", "100%", "Too few runs to tell"])


@on_both_screens
def test_usage_shows_exact_money_and_interrupted_runs(hub, page):
    page.goto(f"{hub.url}/usage")
    expect(row(page, "Usage", "spender").get_by_role("link", name="$1,234.56")).to_be_visible()
    unlucky = row(page, "Usage", "unlucky")
    expect(unlucky).not_to_contain_text("0%")
    unlucky.get_by_role("link", name="1 interrupted").click()
    expect(page.get_by_role("table", name="Runs")).to_contain_text("unlucky-1")


def test_a_days_usage_has_only_that_days_calls(hub, page):
    midnight = EVENING + 50 * HOUR
    page.goto(f"{hub.url}/usage?by=label:user&since={midnight}&until={midnight + 24 * HOUR - 1}")
    expect(page.locator("td.cost-column")).to_have_text(["$20.00", "$2.00"])
    expect(page.locator(".usage-totals")).to_contain_text("$22.00")
    with page.expect_response("**/api/runs?*") as listed:
        page.locator(".usage-totals a").first.click()
    # One of these began the evening before.
    starts = [run["startedAtMs"] >= midnight for run in listed.value.json()["runs"]]
    assert sorted(starts) == [False, True]
    expect(page.get_by_text("The range goes by: calls")).to_be_visible()


def test_connect_names_a_misspelt_field(hub, page):
    hub.send([event("run_end", "slip", outcom="done")], source="careless")
    page.goto(f"{hub.url}/connect")
    listed = page.get_by_role("list", name="Refused events")
    expect(listed).to_contain_text("Taken without this field")
    expect(listed).to_contain_text("payload.outcom is not a field: did you mean outcome?")


def test_a_second_report_of_a_request_says_where_its_cost_went(start_hub, page):
    hub = start_hub()
    for run in ("client", "span"):
        end = {"usage": {"input": 10}, "responseId": "same", "fromSpan": run == "span"}
        hub.send([event("llm_start", run), event("llm_end", run, **end)], source=run)
    page.goto(f"{hub.url}/runs/{only_run(hub, source='span')['id']}?item=1")
    expect(page.get_by_text("Another report of this request has its usage")).to_be_visible()
