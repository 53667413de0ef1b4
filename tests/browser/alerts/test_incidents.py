"""The page leads with incidents, and each alert offers the step that fits it."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.agents import (
    asking,
    button,
    command,
    details,
    die,
    fresh,
    needs,
    obedient,
    obey,
    press,
)
from tests.browser.alerts.test_alerts import hang, rows
from tests.browser.chromium import DESKTOP, PHONE
from tests.outputs.notify.receiver import Receiver
from tests.support import call

# A headless browser has no desktop.
RECORD_NOTIFICATIONS = """
window.told = [];
document.hasFocus = () => false;
window.Notification = class {
  static requestPermission = async () => "granted";
  constructor(title, { body }) { told.push(body); }
  close() {}
};"""


def call_model(hub, runs, *, fails):
    events = []
    for n in range(runs):
        agent, error = fresh(hub, f"agent-{n % 6}"), f"529 overloaded (request req_01A{n}x7)"
        events.append(agent.event("llm_start", model="gpt-4o", provider="openai"))
        if fails:
            events += [agent.event(type, error=error) for type in ("llm_end", "error.fatal")]
        else:
            events += [agent.event("llm_end"), agent.event("run_end")]
    hub.send(events)


def test_an_outage_is_one_incident_that_opens_to_its_alerts_and_ends(start_hub, page, tmp_path):
    settings = tmp_path / "hub.toml"
    settings.write_text('[[rules]]\nkind = "run_failed"\nrecover-after = "1ms"\n')
    hub = start_hub("--config", settings)
    page.add_init_script(RECORD_NOTIFICATIONS)
    fresh(hub, "worker").send("llm_start")
    page.goto(hub.url)
    page.get_by_role("button", name="Desktop notifications").click()
    for runs in (1, 99, 100):
        call_model(hub, runs, fails=True)
    fresh(hub, "agent-0").send("error.fatal", error="No such table: users")
    expect(needs(page)).to_have_text(
        [re.compile("6 agents200 runs.*gpt-4o: 529 overloaded.*Since"), re.compile("No such table")]
    )
    expect(page).to_have_title("(2) Live · Livehub")
    page.wait_for_function("() => /No such table|other incident/.test(told.join())")
    assert page.evaluate("told.join().match(/529/g).length") == 1

    page.get_by_role("link", name="Alerts", exact=True).click()
    expect(rows(page, "Firing")).to_contain_text(["200 runsgpt-4o", "No such table"])
    expect(rows(page, "Firing")).to_have_count(2)
    rows(page, "Firing").first.locator(".sentence").click()
    summary = page.get_by_role("region", name="Incident")
    expect(summary).to_contain_text(re.compile("Runs200.*openai.*agent-0, .*agent-5"))
    expect(rows(page, "Firing")).to_have_count(50)
    expect(page.get_by_text("No such table")).to_have_count(0)

    call_model(hub, 3, fails=False)
    expect(summary).to_contain_text(re.compile("Resolved.*Recovered"))
    page.get_by_role("button", name="Remove the filter").click()
    expect(rows(page, "Resolved")).to_have_text([re.compile("200 runsgpt-4o: 529.*Recovered")])
    page.goto(hub.url)
    expect(needs(page)).to_have_text([re.compile("No such table")])
    expect(page.locator(".resolved li")).to_have_text([re.compile("6 agents, 200 runs.*gpt-4o")])


@pytest.mark.parametrize("device", [DESKTOP, PHONE])
def test_an_incident_is_acknowledged_and_silenced_as_one_and_says_by_whom(shared, page):
    me = shared.get("/api/whoami")["name"]
    call_model(shared, 4, fails=True)
    page.goto(shared.url)
    button(needs(page), "Acknowledge").click()
    expect(needs(page)).to_contain_text(f"Acknowledged by {me}")
    call_model(shared, 2, fails=True)
    expect(needs(page)).to_contain_text("6 runs")
    expect(page).to_have_title("Live · Livehub")

    press(button(needs(page), "Silence"))
    expect(page.get_by_role("dialog")).to_contain_text("It covers 6 alerts")
    button(page.get_by_role("dialog"), "Silence").click()
    expect(page.get_by_role("link", name="1 silenced")).to_be_visible()
    call_model(shared, 1, fails=True)
    fresh(shared, "agent-0").send("error.fatal", error="No such table")
    expect(page).to_have_title("(1) Live · Livehub")
    page.get_by_role("link", name="1 silenced").click()
    expect(page.get_by_role("list", name="Silences")).to_contain_text(
        re.compile(f"gpt-4o: 529 overloaded.*by {me}")
    )
    expect(rows(page, "Firing").first).to_contain_text(f"Acknowledged by {me}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_waits_are_never_grouped_and_many_incidents_do_not_push_them_off(shared, page):
    for _ in range(2):
        asking(shared, "late-payer", {"usd": 5})
    errors = ("No table", "No key", "No disk", "No route")
    shared.send([fresh(shared, "a").event("error.fatal", error=e) for e in errors * 3])
    shared.wait_for(lambda: len(shared.get("/api/incidents", state="firing")["incidents"]) == 6)
    page.set_viewport_size(PHONE["viewport"])
    page.goto(shared.url)
    expect(needs(page).locator(".status")).to_have_text(["Failed", "Failed", "Waiting", "Waiting"])
    expect(button(needs(page), "Approve")).to_have_count(2)


def test_a_card_that_grows_into_an_incident_is_disarmed(shared, page):
    hang(fresh(shared, "ann"))
    page.goto(shared.url)
    acknowledge = button(needs(page), "Acknowledge")
    expect(acknowledge).to_be_enabled()
    needs(page).hover()
    # Presses in the very frame that first shows the incident.
    page.evaluate("""() => new MutationObserver((_, observer) => {
      if (!document.querySelector(".need .incident-title")) return;
      observer.disconnect();
      document.querySelector(".need [aria-label=Acknowledge]").click();
    }).observe(document.body, { subtree: true, childList: true })""")
    hang(fresh(shared, "bob"))
    expect(page.locator(".toast")).to_contain_text("only just appeared")
    expect(needs(page)).to_have_text([re.compile("ann, bob2 runs.*search is slow")])
    assert [alert["acknowledgedAtMs"] for alert in shared.get("/api/live")["alerts"]] == [None] * 2


def test_a_slow_call_can_be_given_up_blocked_allowed_longer_and_compared(hub, page):
    agent = hang(obedient(hub, "builder"), "build")
    page.goto(hub.url)
    needs(page).get_by_role("link", name="Others like it").click()
    expect(page.get_by_role("searchbox")).to_have_value("build")
    row = rows(page, "Firing")
    dialog = page.get_by_role("dialog")

    button(row, "Block build").click()
    dialog.locator(".primary").click()
    (block,) = hub.wait_for(lambda: hub.get("/api/blocks")["blocks"])
    assert block["matchers"] == {"toolName": "build"}

    button(row, "Give up call: build").click()
    assert obey(agent, "cancel_call")["toolCallId"] == "c"

    button(row, "Change threshold").click()
    dialog.locator(".primary").click()
    (added,) = hub.wait_for(lambda: hub.get("/api/rules")["rules"])
    assert (added["rule"]["kind"], added["rule"]["tool"]) == ("tool_slow", "build")


def test_a_failing_tool_leads_to_its_failures_and_not_to_one_run(hub, page):
    agents = [obedient(hub, f"agent-{n % 2}") for n in range(10)]
    for agent in agents:
        agent.send_all([*agent.call("a", "pay", error="Gateway down"), *agent.call("b", "pay")])
    page.goto(hub.url)
    expect(needs(page)).to_have_text([re.compile("Error rateagent-0, agent-1.*10 of 20 calls")])
    expect(needs(page).get_by_role("button")).to_have_text(
        ["Block pay", "Change threshold", "Acknowledge", "Silence"]
    )
    needs(page).locator("a.who").click()
    expect(details(page).get_by_role("link", name="Gateway down")).to_have_count(10)


def test_overspending_offers_to_block_that_customer_alone(hub, page):
    limit = {"kind": "spend_exceeded", "by": "label:customer", "cost-usd": 1}
    assert call(hub, "POST", "/api/rules", json={"rule": limit}).status_code == 201
    fresh(hub, "chat", labels={"customer": "acme"}).send("llm_start").send("llm_end", costUsd=2)
    page.goto(hub.url)
    button(needs(page), "Block this spending").click()
    page.get_by_role("dialog").locator(".primary").click()
    (block,) = hub.wait_for(lambda: hub.get("/api/blocks")["blocks"])
    assert block["matchers"] == {"label:customer": "acme"}


def test_every_word_of_a_row_finds_it(shared, page):
    def words_on_screen(table, many):
        page.goto(f"{shared.url}/alerts")
        expect(rows(page, table)).to_have_count(many)
        parts = ".status, .name-column, .sentence, .main-column .note, .ending-column .clip"
        for row in rows(page, table).all():
            text = " ".join(row.locator(parts).all_inner_texts())
            # Figures change while they are read. A tag and its sentence have no space between.
            yield " ".join(dict.fromkeys(re.findall(r"[A-Z]?[a-z]{3,}", text)))

    def each_is_found(table, many):
        for words in list(words_on_screen(table, many)):
            page.get_by_role("searchbox").fill("nothing-of-the-kind")
            expect(rows(page, table)).to_have_count(0)
            page.get_by_role("searchbox").fill(words)
            expect(rows(page, table), words).to_have_count(1)

    slow = hang(fresh(shared, "ann").send("turn_start", userPrompt="Tides"))
    looper = fresh(shared, "bob")
    looper.send_all([event for id in "abc" for event in looper.call(id, "poll", result=1)])
    spender = fresh(shared, "spender").send("llm_start").send("llm_end", costUsd=1)
    asker = asking(shared, "late-payer", {}, reason="Pay?")
    die(shared, "laptop", [fresh(shared, name).event("llm_start") for name in ("cat", "dog")])
    shared.wait_for(lambda: len(shared.get("/api/live")["alerts"]) == 5)
    (alert,) = shared.get("/api/alerts", kind="tool_slow")["alerts"]
    call(shared, "POST", f"/api/alerts/{alert['id']}/acknowledge")
    each_is_found("Firing", 5)

    slow.send("tool_end", toolCallId="c", error=True)
    command(asker, "deny", waitId="w")
    obey(asker, "deny")
    asker.send("wait_end", waitId="w")
    for agent in (looper, spender):
        agent.send("run_end")
    die(shared, "laptop", [])
    each_is_found("Resolved", 5)


def test_each_agent_of_a_lost_source_is_named_wherever_it_shows(shared, page):
    die(shared, "laptop", [fresh(shared, name).event("llm_start") for name in ("cat", "dog")])
    page.goto(shared.url)
    expect(needs(page).locator("a.who")).to_have_text("cat, dog")
    page.goto(f"{shared.url}/alerts")
    expect(rows(page, "Firing").locator(".who")).to_have_text("cat, dog")
    die(shared, "laptop", [])
    expect(rows(page, "Resolved").locator(".who")).to_have_text("cat, dog")
    page.goto(shared.url)
    expect(page.locator(".resolved .who")).to_have_text("cat, dog")


def test_a_quiet_run_and_its_alert_are_both_called_lost(start_hub, page):
    hub = start_hub("--silent-after", "1s")
    fresh(hub, "mute").send("llm_start")

    def is_lost():
        fresh(hub, "talker").send("run_end")
        return hub.get("/api/live")["alerts"]

    assert [alert["kind"] for alert in hub.wait_for(is_lost)] == ["run_quiet"]
    page.goto(f"{hub.url}/?layout=table&q=mute")
    expect(needs(page).locator(".status")).to_have_text("Lost")
    expect(page.locator(".run-row .status").first).to_have_text("Lost")
    expect(needs(page)).not_to_contain_text(re.compile("quiet", re.IGNORECASE))


def test_failing_deliveries_show_on_live_with_the_present_reason(start_hub, page):
    answer = [500]
    with Receiver(lambda request: answer[0]) as receiver:
        hub = start_hub("--webhook", receiver.url)
        hang(fresh(hub, "ann"))
        page.goto(hub.url)
        notice = page.get_by_role("link", name="Alerts are not reaching")
        expect(notice).to_contain_text("answered 500")
        (target,) = hub.get("/api/targets")["targets"]
        answer[0] = 403
        call(hub, "POST", "/api/alerts/test")
        expect(notice).to_contain_text("answered 403")
        notice.click()
        deliveries = page.get_by_role("list", name="Deliveries")
        expect(deliveries).to_contain_text("answered 403")
        expect(deliveries).not_to_contain_text("answered 500")

        page.go_back()
        answer[0] = 204
        call(hub, "POST", f"/api/targets/{target['id']}/retry")
        expect(needs(page)).to_have_count(1)
        expect(notice).to_have_count(0)
