"""The questions that follow an incident, answered on the page from runs with known sums."""

import csv
import io
import time

import pytest
from playwright.sync_api import expect

from tests.history.worked_case import SYSTEM, send_worked_case
from tests.hubs import ThreadHub
from tests.support import event, only_run


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--retain", "9999d") as hub:
        send_worked_case(hub)
        yield hub


def set_zone(page, zone):
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": zone})


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def figure(page, label):
    return (
        page.locator(".figures > div").filter(has=page.get_by_text(label, exact=True)).locator("dd")
    )


def prompts(page):
    return page.locator("td.main-column")


def test_what_was_the_model_sent(page, hub):
    page.goto(f"{hub.url}/runs/{only_run(hub, runId='again')['id']}?item=2")
    sent = page.get_by_role("region", name="Sent to the model")
    expect(sent).to_contain_text("3 messages: 2 new since the call before.")
    expect(sent.locator(".prose")).to_have_text(["At noon.", "And tomorrow?"])
    expect(sent.get_by_text("New", exact=True)).to_have_count(2)
    sent.get_by_text("1 earlier message").click()
    expect(sent).to_contain_text("When is high tide?")
    sent.get_by_text("System prompt").click()
    expect(sent.locator(".prose").first).to_have_text(SYSTEM)
    sent.get_by_text("Parameters").click()
    expect(sent.locator("pre")).to_contain_text('"temperature": 0.2')
    sent.get_by_role("link", name="the call before").click()
    expect(sent.locator(".prose")).to_have_text(["When is high tide?"])


def test_what_did_it_cost(page, hub):
    set_zone(page, "America/New_York")
    page.goto(hub.url + "/usage")
    expect(figure(page, "Cost")).to_have_text("at least $7.75")
    expect(page.locator("td.cost-column")).to_have_text(["$7.50", "at least $0.250", "\u2013"])
    page.get_by_role("button", name="Model", exact=True).click()
    expect(page.locator("td.cost-column")).to_have_text(["$6.00", "$1.75", "Unknown"])
    page.get_by_role("button", name="Day", exact=True).click()
    expect(row(page, "2026-03-07")).to_contain_text("at least $2.75")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    days = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert [(d["day"], d["costUsd"]) for d in days] == [
        ("2026-03-08", "5.0"),
        ("2026-03-07", "2.75"),
    ]
    page.get_by_role("link", name="Mar 7: at least $2.75, 2 runs").click()
    expect(prompts(page)).to_have_text(["And tomorrow?", "When is high tide?", "sub"])
    expect(page.locator("figcaption strong")).to_have_text("3 runs")


def test_did_the_new_version_get_worse(page, hub):
    page.goto(hub.url + "/usage")
    page.get_by_label("Compare by a label").select_option("label:version")
    new = ["$5.00", "$2.50", "2", "50%", "10 s", "30 s", "2", "2.2K"]
    expect(row(page, "1.10").locator("td.number")).to_have_text(new)
    old = ["at least $2.75", "≥$1.38", "2", "0%", "4 s", "2h 00m", "5", "5.5K"]
    expect(row(page, "1.9").locator("td.number")).to_have_text(old)
    row(page, "1.10").get_by_role("link", name="50%").click()
    expect(prompts(page)).to_have_text(["bad"])
    page.get_by_label("Status").select_option("")
    page.get_by_label("Order").select_option("duration")
    expect(prompts(page)).to_have_text(["bad", "good"])
    page.get_by_label("Label", exact=True).fill("team:a:b")
    page.keyboard.press("Enter")
    expect(prompts(page)).to_have_text(["good"])
    page.get_by_role("link", name="What they cost").click()
    expect(figure(page, "Cost")).to_have_text("$1.00")


def test_history_goes_by_model_and_by_the_viewers_dates(page, hub):
    set_zone(page, "America/New_York")
    page.goto(hub.url + "/history")
    page.get_by_label("Model").select_option("large")
    page.get_by_label("Time range").select_option("dates")
    page.get_by_label("To", exact=True).fill("2026-03-07")
    expect(prompts(page)).to_have_text(["When is high tide?"])
    page.get_by_label("To", exact=True).fill("2026-03-08")
    page.get_by_label("From", exact=True).fill("2026-03-08")
    expect(prompts(page)).to_have_text(["bad", "good"])
    page.reload()
    expect(page.get_by_label("From", exact=True)).to_have_value("2026-03-08")
    expect(prompts(page)).to_have_text(["bad", "good"])


def test_what_was_said(page, hub):
    page.goto(hub.url + "/usage?by=sessionId")
    page.get_by_role("link", name="tides").click()
    said = ["When is high tide?", "At noon.", "And tomorrow?", "At one."]
    expect(page.locator(".message .prose")).to_have_text(said)
    expect(figure(page, "Cost")).to_have_text("at least $2.75")
    expect(figure(page, "Tokens")).to_have_text("5.5K")
    page.locator(".step a").click()
    expect(page.get_by_label("Details")).to_contain_text("timetable.py")
    page.get_by_role("link", name="The run after").click()
    expect(page.locator(".run-prompt")).to_have_text("And tomorrow?")
    page.get_by_role("link", name="The run before").click()
    expect(page.locator(".run-prompt")).to_have_text("When is high tide?")


@pytest.mark.parametrize("words", ["timetable.py", "bollard"])
def test_where_did_that_file_appear(page, hub, words):
    page.goto(hub.url + "/history")
    page.get_by_role("searchbox").fill(words)
    expect(prompts(page).locator(".found > .clip")).to_have_text(["When is high tide?"])


def test_a_long_session_goes_on_live_and_yesterday_is_a_click_away(page, start_hub):
    hub, meta = start_hub(), {"sessionId": "a/b?c"}
    yesterday = {**meta, "recordedAtMs": int(time.time() - 86_400) * 1000}
    hub.send(
        event("turn_start", f"r{n}", meta if n else yesterday, userPrompt=f"q{n}")
        for n in range(30)
    )
    page.goto(hub.url + "/session?id=a/b%3Fc")
    page.get_by_role("link", name="Go to the latest").click()
    said = page.locator(".message .prose")
    expect(said.last).to_have_text("q29")
    node = {"branch": "model"}
    hub.send([event("turn_start", "new", meta, userPrompt="And now?")])
    hub.send([event("llm_start", "new", node), event("token", "new", node, content="Ris")])
    expect(said.last).to_have_text("Ris")
    expect(page.locator(".message .label").last).to_have_text("test")
    hub.send(
        [
            event("token", "new", node, content="ing"),
            event("llm_end", "new", node, costUsd=2),
            event("run_end", "new"),
        ]
    )
    expect(figure(page, "Cost")).to_have_text("$2.00")
    expect(said.last).to_have_text("Rising")
    expect(page.locator(".session-run-head").last).to_contain_text("Completed")
    seen = page.locator("main").inner_text()
    page.reload()
    expect(page.locator("main")).to_have_text(seen, use_inner_text=True)

    set_zone(page, "UTC")
    page.goto(hub.url + "/history?last=24h&q=q0")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.goto(hub.url + "/history?last=yesterday")
    expect(prompts(page)).to_have_text(["q0"])
