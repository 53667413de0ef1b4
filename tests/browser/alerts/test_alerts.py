"""The Alerts view: filters, lists that keep up, silences and deliveries."""

import re

from playwright.sync_api import expect

from tests.browser.agents import Agent, button, details, fresh, press
from tests.outputs.notify.receiver import Receiver
from tests.support import call


def hang(agent, tool="search"):
    return agent.send("tool_start", toolCallId="c", toolName=tool, slowAfterMs=1)


def rows(page, table):
    return page.get_by_role("table", name=f"{table} alerts").locator("tbody tr")


def wait_for_alerts(hub, many):
    hub.wait_for(lambda: len(hub.get("/api/live")["alerts"]) == many)


def silence(hub, **matchers):
    call(hub, "POST", "/api/silences", json={"matchers": matchers, "durationMs": 10**6})


def test_filters_apply_to_both_lists_and_empty_ones_say_so(shared, page):
    past = [hang(fresh(shared, "ann"), "Ölpumpe"), hang(fresh(shared, "bob"))]
    wait_for_alerts(shared, 2)
    for agent in past:
        agent.send("run_end")
    hang(fresh(shared, "ann"))
    fresh(shared, "bob").send("error.fatal", error="Quota used up")
    for query, firing, resolved in (
        ("agent=ann", ["ann"], ["ann"]),
        ("kind=tool_slow,run_failed", ["bob", "ann"], ["bob", "ann"]),
        ("q=QUOTA+bob", ["bob"], []),
        ("q=ölpumpe&last=15m", [], ["ann"]),
    ):
        page.goto(f"{shared.url}/alerts?{query}")
        for table, names in (("Firing", firing), ("Resolved", resolved)):
            expect(rows(page, table).locator(".who")).to_have_text(names)
            empty = page.get_by_text(f"No {table.lower()} alert matches")
            expect(empty).to_have_count(int(not names))
    now = shared.get("/api/live")["atMs"]
    assert shared.get("/api/alerts", sort="resolved", since=now + 1)["alerts"] == []
    assert shared.get("/api/alerts", until=now - 60_000)["alerts"] == []


def test_resolved_goes_by_when_and_how_each_ended_and_keeps_up_after_show_more(shared, page):
    silence(shared, agent="early")
    early = hang(fresh(shared, "early"))
    wait_for_alerts(shared, 1)
    others = [fresh(shared, "other") for _ in range(35)]
    start = {"toolCallId": "c", "slowAfterMs": 1}
    shared.send([a.event("tool_start", toolName=f"t{n}", **start) for n, a in enumerate(others)])
    wait_for_alerts(shared, 36)
    shared.send([agent.event("run_end") for agent in others])
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{shared.url}/alerts")
    button(page, "Show more").press("Enter")
    expect(rows(page, "Resolved")).to_have_count(35)

    early.send("tool_end", toolCallId="c", error=True)
    expect(rows(page, "Resolved")).to_have_count(36)
    first = rows(page, "Resolved").first
    expect(first).to_contain_text(re.compile("early.*Silenced.*search ran past its 1 ms threshold"))
    expect(first.get_by_text("Call failed")).to_be_visible()

    first.hover()
    before = first.bounding_box()["y"]
    hang(fresh(shared, "new"))
    expect(rows(page, "Firing")).to_contain_text("new")
    assert abs(first.bounding_box()["y"] - before) <= 1


def test_a_double_click_ends_one_silence(shared, page):
    for name in "abc":
        silence(shared, agent=name)
    page.goto(f"{shared.url}/alerts")
    ends = button(page, "End")
    ends.first.dblclick(delay=100)
    expect(page.locator(".toast")).to_have_text("Silence ended")
    page.reload()
    expect(ends).to_have_count(2)


def test_the_silence_form_shows_what_it_would_cover(shared, page):
    hang(fresh(shared, "ann"), "web_search")
    page.goto(f"{shared.url}/alerts")
    expect(rows(page, "Firing")).to_have_count(1)
    button(page, "New silence").click()
    preview = page.get_by_role("dialog").get_by_role("status")
    page.get_by_role("textbox", name="Tool").fill("Web_*")
    expect(preview).to_contain_text(re.compile("no alert.*Case matters: there is “web_search”"))
    page.get_by_role("textbox", name="Tool").fill("web_*")
    expect(preview).to_contain_text(re.compile("covers 1 alert.*matches 1 tool: web_search"))
    page.keyboard.press("Enter")
    shared.wait_for(lambda: shared.get("/api/live")["alerts"][0]["silenced"])


def test_a_failing_target_says_why_and_can_be_tested_retried_and_corrected(
    start_hub, page, tmp_path
):
    answers = {"/gone": 410, "/well": 204, "/moved": 204}
    settings = tmp_path / "hub.toml"
    with Receiver(lambda request: answers[request.path]) as receiver:

        def configure(path):
            settings.write_text(
                f'[[targets]]\nname = "pager"\nwebhook = "{receiver.url}{path}"\nagent = "ann"\n'
                f'[[targets]]\nname = "log"\nwebhook = "{receiver.url}/well"\n'
            )

        configure("/gone")
        hub = start_hub("--config", settings)
        hang(Agent(hub, "ann"), "migrate")
        hub.wait_for(lambda: receiver.at("/gone"))
        hub.send([Agent(hub, f"bad-{n}").event("error.fatal") for n in range(205)])
        hub.wait_for(lambda: len(receiver.at("/well")) == 206, timeout=60)
        page.goto(f"{hub.url}/alerts?agent=ann")
        pager = page.get_by_role("list", name="Deliveries").locator("> li", has_text="pager")
        expect(pager).to_contain_text(re.compile("Now: answered 410.*ann, migrate"))

        button(pager, "Send a test").click()
        expect(pager).to_contain_text(re.compile("Tested .*: answered 410"))
        press(button(pager, "Retry now"))
        expect(pager).to_contain_text("2 attempts")
        pager.get_by_role("link").click()
        expect(details(page)).to_contain_text("migrate has run")

        page.goto("about:blank")
        hub.stop()
        configure("/moved")
        hub.start()
        hub.wait_for(lambda: receiver.at("/moved"), timeout=30)
