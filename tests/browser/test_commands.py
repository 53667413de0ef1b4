"""Acting on runs from the page."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.agents import button, details, die, forgive, fresh, live_runs, needs, steps

CONTROLS = ["cancel", "cancel_call", "pause", "answer"]


def obedient(hub, name, **meta):
    return fresh(hub, name, **meta).send("run_start", controls=CONTROLS)


def asking(hub, name, args, **wait):
    agent = obedient(hub, name).send("tool_start", toolCallId="c", toolName="shell", args=args)
    return agent.send("wait_start", **{"waitId": "w", "toolCallId": "c", "ask": "approval", **wait})


def commands(agent):
    return agent.hub.get(agent.url.replace(agent.hub.url, "/api"))["commands"]


def obey(agent, action, **result):
    """Confirm the latest command, once it is this one."""
    *_, command = agent.hub.wait_for(
        lambda: [c for c in commands(agent) if (c["action"], c["state"]) == (action, "pending")]
    )
    agent.send("command_result", **{"commandId": command["id"], "status": "applied", **result})
    return command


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
    expect(button(live_runs(page), "Pausing")).to_be_visible()
    obey(agent, "pause")
    agent.send("wait_start", waitId="pause-1", reason="Paused")
    expect(needs(page).locator(".status")).to_have_text("Paused")
    expect(button(page, "Approve")).to_have_count(0)
    button(needs(page), "Resume run").click()
    obey(agent, "resume", status="refused", reason="It is lunch time")
    expect(page.locator(".toast")).to_have_text("digger refused: It is lunch time")

    agent.send("wait_end", waitId="pause-1")
    agent.send("tool_start", toolCallId="c", toolName="dig", slowAfterMs=1)
    button(needs(page), "Give up call: dig").press("Enter")
    assert obey(agent, "cancel_call", reason="abandoned")["toolCallId"] == "c"
    agent.send("tool_end", toolCallId="c", error="Given up")
    page.goto(agent.url)
    expect(steps(page).filter(has_text="dig").first).to_contain_text("Abandoned")
    expect(details(page)).to_contain_text("It may still be running")


def test_an_approval_is_shown_whole_and_says_what_is_hidden(shared, page):
    script = "".join(f"echo line {n}\n" for n in range(300)) + "rm -rf /tmp/x \u202egpj.exe"
    args = {"command": script, "api_key": "sk-ant-api03-" + "aB3" * 20, "blob": "x" * 400_000}
    agent = asking(shared, "deployer", args)
    page.goto(shared.url)
    approval = needs(page).get_by_role("group", name="Approval")
    for text in ("echo line 0", "rm -rf /tmp/x ⟨U+202E⟩gpj.exe", "was cut", "is masked"):
        expect(approval).to_contain_text(text)

    button(approval, "Say why, and refuse").click()
    page.get_by_label("What the agent is told").fill("Not on a Friday")
    button(page.get_by_role("dialog"), "Deny").click()
    expect(approval).to_contain_text("Denial sent by admin")
    assert obey(agent, "deny")["text"] == "Not on a Friday"
    agent.send("tool_end", toolCallId="c", denied=True)
    page.goto(agent.url)
    expect(steps(page).first.locator(".tag")).to_have_text("Denied")
    expect(page.locator(".figures")).to_contain_text("Errors0")


def test_a_question_shows_its_choices_and_keeps_what_is_typed(shared, page):
    agent = obedient(shared, "asker")
    agent.send("wait_start", ask="approval", reason="A framework's own", answerable=False)
    agent.send("wait_start", waitId="a", ask="question", reason="Which?", options=["Red", "Blue"])
    agent.send("wait_start", waitId="b", ask="question", reason="How many?")
    page.goto(shared.url)
    needs(page).get_by_label("Your answer").fill("Sev")
    fresh(shared, "spender").send("llm_start").send("llm_end", costUsd=1)
    expect(needs(page)).to_have_count(2)
    page.keyboard.type("en\n")
    assert obey(agent, "answer")["text"] == "Seven"

    button(live_runs(page), "Answer…").click()
    button(page.get_by_role("dialog"), "Blue").click()
    command = obey(agent, "answer")
    assert (command["waitId"], command["text"]) == ("a", "Blue")
    agent.send("wait_end", waitId="a", answer="Blue")
    expect(page.get_by_role("dialog")).to_have_count(0)
    own = needs(page).get_by_role("group", name="Approval")
    expect(own).to_contain_text("Answer it where the agent runs.")
    expect(own.get_by_role("button")).to_have_count(0)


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


@pytest.mark.parametrize("second_click", [1, 2])
def test_a_list_that_moves_never_approves_something_else(shared, page, second_click):
    agent = asking(shared, "first", {"command": "ls"})
    agent.send("tool_start", toolCallId="d", toolName="shell", args={"command": "rm"})
    agent.send("wait_start", waitId="x", toolCallId="d", ask="approval")
    page.clock.install()
    page.goto(agent.url)
    expect(button(page, "Approve")).to_have_count(2)
    button(page, "Approve").first.hover()
    # From here the page's time moves only when told to, so a slow machine changes nothing.
    page.clock.pause_at(page.evaluate("Date.now() + 2000") / 1000)

    agent.send("wait_end", waitId="w")
    shared.wait_for(lambda: page.clock.run_for(20) or button(page, "Approve").count() == 1)
    page.mouse.down(click_count=second_click)
    page.mouse.up(click_count=second_click)
    expect(page.locator(".toast")).to_contain_text("nothing was done")
    assert commands(agent) == []

    page.clock.run_for(1000)
    page.mouse.down()
    page.mouse.up()
    assert obey(agent, "approve")["waitId"] == "x"


def test_a_second_answer_is_told_that_it_came_too_late(shared, page, complaints):
    agent = asking(shared, "racer", {})
    page.goto(shared.url)
    expect(button(page, "Approve")).to_be_visible()
    button(page, "Pause updates").click()
    agent.send("wait_end", waitId="w")
    button(page, "Approve").click()
    expect(page.locator(".toast")).to_contain_text(re.compile("wait", re.IGNORECASE))
    assert commands(agent) == []
    forgive(complaints, "409")


def test_end_the_runs_of_a_dead_process(shared, page):
    agents = [fresh(shared, name, source="crashed") for name in ("a", "b")]
    die(shared, "crashed", [agent.event("llm_start") for agent in agents])
    page.goto(shared.url)
    button(needs(page), "End 2 runs").click()
    button(page.get_by_role("dialog"), "End 2 runs").click()
    expect(page.get_by_role("button", name="Failed 0")).to_be_visible()
    assert [run["status"] for run in shared.get("/api/runs")["runs"]] == ["interrupted"] * 2


def test_a_click_is_never_lost_on_a_button_that_has_not_moved(shared, page):
    agent = asking(shared, "steady", {})
    page.goto(shared.url)
    button(live_runs(page), "Review…").click()
    approve = button(page.get_by_role("dialog"), "Approve")
    held = []
    page.route("**/commands", lambda route: held.append(route))
    approve.hover()
    # Behind the dialog, another run's button leaves the place under the pointer.
    approve.evaluate("""async (approve) => {
      const { notingMovedButtons } = await import(
        new URL("lib/presses.js", document.querySelector("script[type=module]").src)
      );
      const other = document.body.appendChild(document.createElement("button"));
      other.dataset.actsOn = "another run";
      Object.assign(other.style, { position: "fixed", inset: 0, width: "100%", height: "100%" });
      notingMovedButtons(() => other.remove());
    }""")
    page.mouse.down()
    page.mouse.up()
    # Until the hub answers, the wait's other buttons do nothing, and say so.
    expect(button(page.get_by_role("dialog"), "Deny")).to_be_disabled()
    shared.wait_for(lambda: page.wait_for_timeout(1) or held)[0].continue_()
    assert obey(agent, "approve")["waitId"] == "w"
