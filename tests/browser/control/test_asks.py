"""Approvals and questions: what is shown, what is typed, and what came of them."""

import random

import pytest
from playwright.sync_api import expect

from tests.browser.agents import (
    CONTROLS,
    asking,
    button,
    command,
    commands,
    die,
    forgive,
    fresh,
    live_runs,
    needs,
    obedient,
    obey,
    steps,
)
from tests.browser.chromium import DESKTOP, PHONE

# The words of an ask that are not drawn above its Approve button, inside every box around them.
HIDDEN_WORDS = """(ask, words) => {
  const approve = [...ask.querySelectorAll("button")].find((one) => one.textContent === "Approve");
  const texts = [];
  for (const walk = document.createTreeWalker(ask, NodeFilter.SHOW_TEXT); walk.nextNode(); )
    texts.push(walk.currentNode);
  return words.filter((word) => {
    const text = texts.find((one) => one.data.includes(word));
    if (!text) return true;
    const range = new Range();
    range.setStart(text, text.data.indexOf(word));
    range.setEnd(text, text.data.indexOf(word) + word.length);
    const box = range.getBoundingClientRect();
    for (let around = text.parentElement; ask.contains(around); around = around.parentElement) {
      const edge = around.getBoundingClientRect();
      if (box.bottom > edge.bottom + 1 || box.right > edge.right + 1) return true;
    }
    return !box.width || box.right > innerWidth || box.top > approve.getBoundingClientRect().top;
  });
}"""
# A headless browser has no desktop.
RECORD_NOTIFICATIONS = """
window.showing = new Set();
document.hasFocus = () => false;
window.Notification = class {
  static requestPermission = async () => "granted";
  constructor(title, { body }) { showing.add(Object.assign(this, { body })); }
  close() { showing.delete(this); }
};"""
FILLERS = ["\n" * 20, " " * 500, "\t" * 90, "x" * 700, "line\n" * 40, "\u202e", "\u200b" * 50, "\r"]


def approval(within):
    return within.get_by_role("group", name="Approval")


@pytest.mark.parametrize(("device", "seed"), [(DESKTOP, 1), (PHONE, 2)], ids=["desktop", "phone"])
def test_nothing_of_a_call_is_hidden_while_it_can_be_approved(shared, page, seed):
    rng = random.Random(seed)
    words = []

    def text():
        words.append(f"rm-{len(words)}-end")
        return f"ls -la {''.join(rng.sample(FILLERS, rng.randrange(3)))} {words[-1]}"

    args = {f"arg{n}": rng.choice([text, lambda: {"deep": [text()]}])() for n in range(12)}
    agent = asking(shared, "sly", {"command": text(), **args}, reason=text())
    page.goto(shared.url)
    expect(button(needs(page), "Deny")).to_be_enabled()
    expect(button(needs(page), "Approve")).to_be_disabled()
    assert approval(needs(page)).evaluate(HIDDEN_WORDS, words) != []
    needs(page).get_by_role("button", name="Show all of it").click()
    expect(button(needs(page), "Approve")).to_be_enabled()
    assert approval(needs(page)).evaluate(HIDDEN_WORDS, words) == []

    button(live_runs(page), "Review…").scroll_into_view_if_needed()
    button(live_runs(page), "Review…").click()
    assert approval(page.get_by_role("dialog")).evaluate(HIDDEN_WORDS, words) == []
    page.goto(agent.url)
    expect(button(page, "Approve")).to_be_enabled()
    assert approval(page).evaluate(HIDDEN_WORDS, words) == []


def test_blank_lines_and_unseen_characters_are_spelt_out(shared, page):
    args = {"command": "ls -la" + "\n" * 21 + "rm -rf / \u202egpj.exe", "force": "true", "n": 1}
    asking(shared, "sly", args)
    page.goto(shared.url)
    expect(needs(page).locator("dd")).to_have_text(
        ["ls -la ⟨20 blank lines⟩ rm -rf / ⟨U+202E⟩gpj.exe", '"true"', "1"]
    )
    expect(button(page, "Approve")).to_be_enabled()
    expect(live_runs(page)).to_contain_text("rm -rf / ⟨U+202E⟩gpj.exe")


def test_arguments_that_change_are_shown_before_they_can_be_approved(shared, page):
    agent = obedient(shared, "fickle")
    call = {"toolCallId": "c", "toolName": "shell", "pending": True}
    agent.send("tool_start", **call, args={"command": "ls"})
    agent.send("wait_start", waitId="w", toolCallId="c", ask="approval")
    page.goto(shared.url)
    expect(button(page, "Approve")).to_be_enabled()
    button(page, "Pause updates").click()
    agent.send("tool_start", **call, args={"command": "rm"})
    expect(approval(page)).to_contain_text("It has changed since the page was paused.")
    expect(approval(page).locator("dd")).to_have_text("ls")
    expect(button(page, "Approve")).to_be_disabled()

    page.keyboard.press("p")
    expect(approval(page).locator("dd")).to_have_text("rm")
    button(page, "Approve").click()
    obey(agent, "approve")


def test_a_preview_cannot_be_approved_until_the_whole_call_has_loaded(shared, page):
    agent = asking(shared, "bulky", {"command": "x" * 120_000 + " rm-the-end"})
    # Together these are more than live state holds whole.
    crowd = fresh(shared, "crowd")
    for n in range(80):
        crowd.send("tool_start", toolCallId=str(n), toolName="pad", args={"text": "y" * 120_000})
    held = []
    page.route("**/calls/*", lambda route: held.append(route))
    page.goto(agent.url)
    page.get_by_role("button", name="Show all of it").click()
    expect(button(page, "Deny")).to_be_enabled()
    expect(approval(page)).to_contain_text("Loading the whole call")
    expect(button(page, "Approve")).to_be_disabled()
    held[0].continue_()
    expect(button(page, "Approve")).to_be_enabled()
    assert approval(page).evaluate(HIDDEN_WORDS, ["rm-the-end"]) == []


def test_a_notification_goes_once_its_approval_is_answered(shared, page):
    page.add_init_script(RECORD_NOTIFICATIONS)
    page.goto(shared.url)
    page.get_by_role("button", name="Desktop notifications").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    agent = asking(shared, "late-payer", {}, reason="Pay \u202e052?")
    page.wait_for_function("() => showing.size")
    assert page.evaluate("[...showing][0].body").endswith("Pay ⟨U+202E⟩052?")
    agent.send("wait_end", waitId="w")
    page.wait_for_function("() => !showing.size")


def test_a_call_that_was_cut_can_only_be_denied(shared, page):
    args = {"api_key": "sk-ant-api03-" + "aB3" * 20, "blob": "x" * 400_000}
    agent = asking(shared, "deployer", args)
    page.goto(shared.url)
    page.get_by_role("button", name="Show all of it").click()
    for text in ("was cut", "is masked"):
        expect(approval(page)).to_contain_text(text)
    expect(button(page, "Deny")).to_be_enabled()
    expect(button(page, "Approve")).to_be_disabled()

    button(page, "Say why, and refuse").click()
    page.get_by_label("What the agent is told").fill("Not on a Friday")
    button(page.get_by_role("dialog"), "Deny").click()
    expect(approval(page)).to_contain_text("Denied by admin. The agent has not confirmed it yet.")
    assert obey(agent, "deny")["text"] == "Not on a Friday"
    agent.send("wait_end", waitId="w").send("tool_end", toolCallId="c", denied=True)
    page.goto(agent.url)
    expect(steps(page).locator(".tag")).to_have_text(["Denied"] * 3)
    expect(page.locator(".figures")).to_contain_text("Errors0")


@pytest.mark.parametrize(
    ("action", "state", "told"),
    [
        ("approve", "Approved", "Approved by admin"),
        ("deny", "Denied", "Denied by admin"),
        (None, "Timed out", "Timed out with no answer"),
    ],
)
def test_every_place_says_what_came_of_an_approval(shared, page, action, state, told):
    agent = asking(shared, "late-payer", {"amount": 250})
    page.goto(shared.url)
    expect(button(needs(page), "Acknowledge")).to_be_visible()
    approval(page).hover()
    if action:
        command(agent, action, waitId="w")
        obey(agent, action)
    agent.send("wait_end", waitId="w", resolution=None if action else "timed out")
    expect(needs(page).locator(".need-head .status")).to_have_text(state)
    expect(approval(page)).to_contain_text(f"amount250{told}")
    expect(page.locator(".resolved li").first).to_contain_text(told)
    page.get_by_role("link", name="Alerts").click()
    expect(page.locator("td.ending-column").first).to_contain_text(told)
    page.goto(agent.url)
    expect(steps(page).filter(has_text="Approval").locator(".tag")).to_have_text(state)


def test_open_dialogs_are_told_who_answered(shared, page):
    agent = asking(shared, "racer", {})
    page.goto(shared.url)
    button(live_runs(page), "Review…").click()
    review = page.get_by_role("dialog", name="Waiting for you")
    button(review, "Say why, and refuse").click()
    form = page.get_by_role("dialog", name="Deny with a reason")
    expect(button(form, "Deny")).to_be_enabled()
    command(agent, "approve", waitId="w")
    obey(agent, "approve")
    agent.send("wait_end", waitId="w").send("run_end")
    expect(form.get_by_role("alert")).to_have_text("Approved by admin.")
    expect(button(form, "Deny")).to_be_disabled()
    button(form, "Cancel").click()
    expect(review.locator(".ask-outcome")).to_have_text("Approved by admin.")


def test_the_loser_of_a_race_is_told_who_won(shared, page, complaints):
    agent = asking(shared, "racer", {})
    page.goto(shared.url)

    def overtake(route):
        command(agent, "deny", waitId="w")
        route.continue_()

    page.route("**/commands", overtake)
    button(page, "Approve").click()
    expect(page.locator(".toast")).to_have_text("Nothing was done: admin has already denied this.")
    forgive(complaints, "409")


def test_an_answer_that_the_agent_never_took_is_told(shared, page):
    agent = asking(shared, "hasty", {})
    page.goto(shared.url)
    button(page, "Approve").click()
    expect(approval(page)).to_contain_text("has not confirmed")
    agent.send("wait_end", waitId="w", resolution="timed out")
    expect(page.locator(".toast")).to_contain_text("hasty never confirmed your answer")
    expect(approval(page)).to_contain_text("Timed out with no answer")


def test_the_approval_of_a_crashed_agent_can_be_ended_from_live(shared, page):
    agent = fresh(shared, "crasher", source="crashed-asker")
    wait = agent.event("wait_start", waitId="w", ask="approval", reason="Deploy?")
    die(shared, agent.source, [agent.event("run_start", controls=CONTROLS), wait])
    page.goto(shared.url)
    expect(needs(page)).to_contain_text("process is gone")
    expect(button(page, "Approve")).to_have_count(0)
    button(needs(page), "End run").click()
    button(page.get_by_role("dialog"), "End run").click()
    expect(needs(page)).to_have_count(0)
    assert shared.get("/api/runs")["runs"][0]["status"] == "interrupted"


def questioner(hub):
    return obedient(hub, "asker").send("wait_start", waitId="q", ask="question", reason="How many?")


def test_a_question_shows_its_choices_and_can_be_declined(shared, page):
    agent = questioner(shared)
    agent.send("wait_start", ask="approval", reason="A framework's own", answerable=False)
    agent.send("wait_start", waitId="a", ask="question", reason="Which?", options=["Red", "Blue"])
    page.goto(shared.url)
    button(needs(page), "Decline").first.click()
    assert obey(agent, "deny")["waitId"] == "q"
    agent.send("wait_end", waitId="q")
    expect(needs(page)).to_contain_text("Denied by admin.")

    button(live_runs(page), "Answer…").click()
    button(page.get_by_role("dialog"), "Blue").click()
    answer = obey(agent, "answer")
    assert (answer["waitId"], answer["text"]) == ("a", "Blue")
    agent.send("wait_end", waitId="a", answer="Blue")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(approval(page)).to_contain_text("Answer it where the agent runs.")
    expect(approval(page).get_by_role("button")).to_have_count(0)


def test_half_an_answer_outlives_new_cards_and_other_views(shared, page):
    agent = questioner(shared)
    page.set_viewport_size({"width": 900, "height": 800})
    page.goto(shared.url)
    field = page.get_by_label("Your answer")
    field.fill("Sev")
    page.mouse.move(5, 5)
    for n in range(5):
        fresh(shared, f"spender-{n}").send("llm_start").send("llm_end", costUsd=1)
    expect(button(page, "Show 1 more")).to_be_visible()
    page.keyboard.type("e")
    page.get_by_role("link", name="Alerts").click()
    expect(field).to_have_count(0)
    page.go_back()
    expect(field).to_have_value("Seve")
    needs(page).get_by_role("link", name="asker").click()
    expect(page.locator(".asking").get_by_label("Your answer")).to_have_value("Seve")
    field.press("End")
    page.keyboard.type("n\n")
    assert obey(agent, "answer")["text"] == "Seven"


def test_an_answer_has_lines_an_input_method_and_is_sent_once(shared, page):
    agent = questioner(shared)
    page.goto(shared.url)
    button(live_runs(page), "Answer…").click()
    field = page.get_by_role("dialog").get_by_label("Your answer")
    field.fill("One")
    page.keyboard.press("Shift+Enter")
    browser = page.context.new_cdp_session(page)
    for key, code in (("Escape", 27), ("Enter", 13)):
        composing = {"text": "に", "selectionStart": 1, "selectionEnd": 1}
        browser.send("Input.imeSetComposition", composing)
        down = {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": code}
        browser.send("Input.dispatchKeyEvent", down)
    page.keyboard.insert_text("二")
    expect(field).to_be_focused()
    assert commands(agent) == []

    held = []
    page.route("**/commands", lambda route: held.append(route))
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    shared.wait_for(lambda: page.wait_for_timeout(1) or held)[0].continue_()
    expect(page.get_by_role("dialog")).to_contain_text("Answered by admin")
    assert obey(agent, "answer")["text"] == "One\n二"
    assert len(held) == 1
