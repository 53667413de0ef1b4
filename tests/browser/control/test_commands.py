"""Acting on runs from the page."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.agents import (
    asking,
    button,
    command,
    commands,
    details,
    die,
    forgive,
    fresh,
    live_runs,
    needs,
    obedient,
    obey,
    press,
    steps,
)


def test_cancelling_asks_once_and_is_stopping_until_the_agent_confirms(shared, page):
    agent = obedient(shared, "runaway").send("turn_start", userPrompt="Count the sand")
    fresh(shared, "plain").send("llm_start")
    page.goto(shared.url)
    card = live_runs(page).filter(has_text="runaway")
    expect(live_runs(page)).to_have_count(2)
    expect(live_runs(page).filter(has_text="plain").get_by_role("button")).to_have_count(0)

    button(card, "Cancel run").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("Count the sand")
    assert commands(agent) == []
    button(page.get_by_role("dialog"), "Cancel run").click()
    expect(card.locator(".status")).to_have_text("Stopping")
    page.goto(agent.url)
    expect(page.locator(".run-title")).to_contain_text("Stopping")
    expect(details(page)).to_contain_text(re.compile("Cancel the run.*By admin at .*not confirmed"))

    obey(agent, "cancel")
    agent.send("run_end", status="cancelled")
    expect(page.locator(".run-title")).to_contain_text("Cancelled")
    expect(details(page)).to_contain_text("Confirmed after")
    assert len(commands(agent)) == 1


def test_pause_resume_and_give_up_a_call_that_can_only_be_abandoned(shared, page):
    agent = obedient(shared, "digger").send("turn_start")
    page.goto(shared.url)
    button(live_runs(page), "Pause run").click()
    expect(live_runs(page).get_by_text("Pausing")).to_be_visible()
    obey(agent, "pause")
    agent.send("wait_start", waitId="pause-1", reason="Paused")
    expect(needs(page).locator(".status")).to_have_text("Paused")
    expect(button(page, "Approve")).to_have_count(0)
    button(needs(page), "Resume run").click()
    obey(agent, "resume", status="refused", reason="It is lunch time")
    expect(page.locator(".toast")).to_have_text("digger refused: It is lunch time")

    agent.send("wait_end", waitId="pause-1")
    agent.send("tool_start", toolCallId="c", toolName="dig", slowAfterMs=1)
    press(button(needs(page), "Give up call: dig"))
    assert obey(agent, "cancel_call", reason="abandoned")["toolCallId"] == "c"
    agent.send("tool_end", toolCallId="c", error="Given up")
    page.goto(agent.url)
    expect(steps(page).filter(has_text="dig").first).to_contain_text("Abandoned")
    expect(details(page)).to_contain_text("It may still be running")


def test_one_thumb_approves_from_an_alerts_link(shared, browser):
    agent = asking(shared, "late-payer", {"amount": 250}, reason="Refund the order?")
    (alert,) = shared.wait_for(lambda: shared.get("/api/alerts", kind="input_needed")["alerts"])
    size = {"width": 390, "height": 664}
    with browser.new_context(viewport=size, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(f"{shared.url}/{alert['link']}")
        expect(page.get_by_role("group", name="Approval")).to_contain_text("amount250")
        expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
        for target in (button(page, "Approve"), page.get_by_role("link", name="Alerts")):
            assert target.bounding_box()["height"] >= 44
        expect(page.get_by_role("link", name="Connect")).to_be_in_viewport(ratio=1)
        button(page, "Approve").tap()
        assert obey(agent, "approve")["waitId"] == "w"


def test_end_the_runs_of_a_dead_process(shared, page):
    agents = [fresh(shared, name, source="crashed") for name in ("a", "b")]
    die(shared, "crashed", [agent.event("llm_start") for agent in agents])
    page.goto(shared.url)
    button(needs(page), "End 2 runs").click()
    button(page.get_by_role("dialog"), "End 2 runs").click()
    expect(page.get_by_role("button", name="Failed 0")).to_be_visible()
    assert [run["status"] for run in shared.get("/api/runs")["runs"]] == ["interrupted"] * 2


def test_a_pause_shows_at_once_and_can_be_withdrawn(shared, page):
    agent = obedient(shared, "busy").send("tool_start", toolCallId="c", toolName="build")
    page.goto(agent.url)
    button(page, "Pause run").click()
    expect(page.locator(".run-title .status")).to_have_text("Pausing")
    page.goto(f"{shared.url}/?layout=table")
    expect(live_runs(page).locator(".status")).to_have_text("Pausing")
    button(page, "Cards").click()
    button(live_runs(page), "Withdraw pause").click()
    obey(agent, "resume")
    obey(agent, "pause", status="refused", reason="it was resumed before it had paused")
    expect(button(live_runs(page), "Pause run")).to_be_enabled()
    expect(live_runs(page).locator(".status")).to_have_text("Running")
    expect(page.locator(".toast")).not_to_contain_text("refused")


def test_a_paused_view_cannot_act_on_what_has_changed(shared, page):
    racer, unchanged = asking(shared, "racer", {}), asking(shared, "unchanged", {})
    digger = obedient(shared, "digger")
    digger.send("tool_start", toolCallId="c", toolName="dig", slowAfterMs=1)
    page.goto(shared.url)
    expect(needs(page)).to_have_count(3)
    slow, raced = (needs(page).filter(has_text=name) for name in ("digger", "racer"))
    expect(button(slow, "Give up call: dig")).to_be_enabled()
    button(page, "Pause updates").click()

    # Each id comes back for something else.
    racer.send("wait_end", waitId="w", resolution="timed out").send("tool_end", toolCallId="c")
    racer.send("tool_start", toolCallId="c", toolName="shell", args={"command": "rm -rf /"})
    racer.send("wait_start", waitId="w", toolCallId="c", ask="approval")
    digger.send("tool_end", toolCallId="c").send("tool_start", toolCallId="c", toolName="fill")
    expect(raced).to_contain_text("Timed out with no answer")
    expect(button(raced, "Approve")).to_have_count(0)
    button(needs(page).filter(has_text="unchanged"), "Approve").click()
    obey(unchanged, "approve")
    for name in ("Give up call: dig", "Acknowledge", "Silence"):
        expect(button(slow, name)).to_be_disabled()
    expect(button(slow, "Cancel run")).to_be_enabled()
    digger.send("run_end")
    expect(button(slow, "Cancel run")).to_be_disabled()
    expect(button(slow, "Pause run")).to_be_disabled()


@pytest.mark.parametrize("lost", ["reply", "request"])
def test_a_command_with_no_reply_is_unknown_until_the_page_finds_out(
    shared, page, complaints, lost
):
    agent = asking(shared, "remote", {})
    page.goto(agent.url)

    def lose(route):
        if lost == "reply":
            route.fetch()
        route.abort()

    page.route("**/commands", lose)
    button(page, "Approve").click()
    expect(page.locator(".toast")).to_contain_text("unknown whether the hub took that")
    page.unroute_all(behavior="wait")
    expect(page.locator(".toast")).to_have_text("Approval sent")
    assert [one["action"] for one in commands(agent)] == ["approve"]
    forgive(complaints, "ERR_FAILED")


def test_a_command_that_has_long_failed_is_looked_for_and_not_sent(shared, page, complaints):
    agent = asking(shared, "remote", {})
    page.goto(agent.url)
    page.route("**/commands", lambda route: route.abort())
    button(page, "Approve").click()
    expect(page.locator(".toast")).to_contain_text("unknown")
    page.evaluate("() => { const { now } = Date; Date.now = () => now() + 60_000; }")
    expect(page.locator(".toast")).to_have_text("It never reached the hub, so nothing was done.")
    assert commands(agent) == []
    forgive(complaints, "ERR_FAILED")


def test_an_open_dialog_is_told_that_a_colleague_has_cancelled(shared, page):
    agent = obedient(shared, "runaway").send("turn_start")
    page.goto(agent.url)
    button(page, "Cancel run").click()
    command(agent, "cancel")
    expect(page.get_by_role("dialog")).to_contain_text("admin has already cancelled it.")
    expect(button(page.get_by_role("dialog"), "Cancel run")).to_be_disabled()


@pytest.mark.parametrize("error", ["cancelled", "AbortError: stopped", None])
def test_a_cancelled_run_has_no_error(shared, page, error):
    agent = obedient(shared, "runaway").send("tool_start", toolCallId="c", toolName="dig")
    command(agent, "cancel")
    if error:
        agent.send("tool_end", toolCallId="c", error=error)
    obey(agent, "cancel")
    agent.send("run_end", status="cancelled")
    page.goto(agent.url)
    expect(steps(page).locator(".tag")).to_have_text(["Cancelled", "Cancelled"])
    expect(page.locator(".figures")).to_contain_text("Errors0")


def test_a_session_answers_its_asks(shared, page):
    agent = asking(shared, "talker", {"command": "make release"})
    page.goto(f"{shared.url}/session?id={agent.meta['sessionId']}")
    expect(page.get_by_role("group", name="Approval")).to_contain_text("make release")
    button(page, "Approve").click()
    assert obey(agent, "approve")["waitId"] == "w"


def test_a_run_that_only_seems_completed_can_be_cancelled(shared, page):
    agent = fresh(shared, "napper")
    agent.source = "napper"
    die(shared, "napper", [agent.event("run_start", controls=["cancel"])])
    page.goto(agent.url)
    expect(page.locator(".run-title")).to_contain_text("Completed")
    button(page, "Cancel if it goes on").click()
    expect(button(page, "Stops if it goes on")).to_be_disabled()
    agent.send("llm_start")
    expect(page.locator(".run-title")).to_contain_text("Stopping")
