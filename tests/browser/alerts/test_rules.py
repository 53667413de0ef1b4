"""Rules on the page: their list, their form, and what a rule would have done last week."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, button, details, forgive, press
from tests.browser.chromium import DESKTOP, PHONE


def rules(hub):
    return [one["rule"] for one in hub.get("/api/rules")["rules"] if one["origin"] == "api"]


def test_a_rule_is_tried_saved_changed_and_removed(start_hub, tmp_path, page, complaints):
    settings = tmp_path / "hub.toml"
    settings.write_text('[[rules]]\nkind = "run_failed"\nagent = "<b>ci</b>"\nenabled = false\n')
    hub = start_hub("--config", settings)
    agent = Agent(hub, "ann")
    for id in "abc":
        agent.send_all(agent.call(id, "search"))
    page.goto(f"{hub.url}/alerts")
    items = page.get_by_role("list", name="Rules").get_by_role("listitem")
    expect(items).to_contain_text(["agent: <b>ci</b>enabled: falseFrom the settings file"])
    expect(button(items, "Change")).to_have_count(0)

    press(button(page, "New rule"))
    form = page.get_by_role("dialog")
    form.get_by_role("textbox", name="Agent").fill("ann")
    form.get_by_label("Kind").select_option("source_lost")
    expect(form).to_contain_text("History cannot replay this kind")
    form.get_by_label("Kind").select_option("budget_exceeded")
    form.get_by_label("Tool calls").fill("two")
    expect(form).to_contain_text("tool-calls: expected a whole number")
    forgive(complaints, "400")
    form.get_by_label("Tool calls").fill("2")
    expect(form).to_contain_text("1 run would have raised 1 “")
    expect(form.get_by_role("link")).to_have_count(1)
    assert rules(hub) == []
    press(button(form, "Save"))
    expect(items).to_have_count(2)
    assert rules(hub) == [{"kind": "budget_exceeded", "agent": "ann", "tool-calls": 2}]

    press(button(items, "Change"))
    form.get_by_label("Tool calls").fill("3")
    expect(form).to_contain_text("would have raised 0 “")
    press(button(form, "Save"))
    expect(items.last).to_contain_text("tool-calls: 3")
    press(button(items, "Remove"))
    press(button(form, "Remove"))
    expect(items).to_have_count(1)


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_two_presses_set_a_tools_threshold_while_its_trial_can_be_stopped(hub, page):
    agent = Agent(hub, "ann")
    agent.send_all(agent.call("done", "build"))
    agent.send("tool_start", toolCallId="open", toolName="build", slowAfterMs=3_600_000)
    page.goto(f"{hub.url}/tools?tool=build")
    expect(details(page)).to_contain_text("set by the agent")
    held = []
    page.route("**/api/rules/try*", lambda route: held.append(route))
    form = page.get_by_role("dialog")
    for after in ("20m", "30m"):
        press(button(details(page), "Set threshold"))
        expect(form.get_by_label("After")).to_be_focused()
        page.keyboard.type(after)
        expect(form.get_by_role("progressbar")).to_be_visible()
        button(form, "Stop").click()
        expect(form).to_contain_text("It has not been tried")
        assert form.evaluate("form => form.scrollWidth <= form.clientWidth")
        press(button(form, "Save"))
        expect(details(page)).to_contain_text(f"{after[:2]} minset by a rule")
        # The second time changes the same rule.
        assert rules(hub) == [
            {"kind": "tool_slow", "tool": "build", "after": after, "override": True}
        ]
    assert hub.get("/api/live")["runs"][0]["tools"][0]["thresholdMs"] == 1_800_000


def test_two_presses_quiet_a_build_that_is_slow_but_healthy(hub, page):
    Agent(hub, "ann").send("tool_start", toolCallId="c", toolName="build", slowAfterMs=1)
    page.goto(f"{hub.url}/alerts")
    press(button(page, "Change threshold"))
    form = page.get_by_role("dialog")
    expect(form.get_by_label("After")).to_have_value(re.compile(r"^\d+(ms|s|m)$"))
    page.keyboard.type("1h")
    press(button(form, "Save"))
    expect(page.get_by_role("table", name="Resolved alerts")).to_contain_text("Rule changed")
    scope = {"kind": "tool_slow", "agent": "ann", "tool": "build"}
    assert rules(hub) == [scope | {"after": "1h", "override": True}]
