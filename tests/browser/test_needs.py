"""Live tells the truth, and puts first what can still be helped."""

import re

from playwright.sync_api import expect

from tests.browser.agents import button, die, fresh, live_runs, needs, press


def hang(agent):
    return agent.send("tool_start", toolCallId="c", toolName="search", slowAfterMs=1)


def spend(agent, usd):
    return agent.send("llm_start").send("llm_end", costUsd=usd)


def test_what_can_be_helped_comes_first_and_the_rest_is_one_step_away(shared, page):
    for missing in ("table", "column", "index", "view"):
        fresh(shared, "broken").send("error.fatal", error=f"No such {missing}")
    for id in ("req_011CUa7", "req_011CUb9"):
        fresh(shared, "caller").send("error.fatal", error=f"Overloaded (request {id})")
    fresh(shared, "asker").send("wait_start", reason="May I?")
    hang(fresh(shared, "hanger"))
    spend(fresh(shared, "spender"), 0.102)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(shared.url)
    expect(needs(page).locator("a.who")).to_have_text(["spender", "asker", "hanger", "caller"])
    expect(needs(page).last).to_contain_text("2 runs")
    button(page, "Show 4 more").click()
    expect(needs(page)).to_have_count(8)


def test_figures_in_sentences_stay_current_and_sessions_are_told_apart(shared, page):
    agents = [fresh(shared, "spender").send("turn_start", userPrompt=p) for p in ("Tea", "Jam")]
    for agent in agents:
        spend(agent, 0.102)
    page.goto(shared.url)
    needs(page).get_by_role("link", name="See its alerts").click()
    expect(page.locator("td.name-column")).to_have_text(["spenderJam", "spenderTea"])
    tea = page.get_by_role("row").filter(has_text="Tea")
    expect(tea).to_contain_text("$0.102")
    spend(agents[0], 0.147)
    expect(tea).to_contain_text("has spent $0.249, past its budget of $0.100")
    expect(page.get_by_role("main")).not_to_contain_text(agents[0].meta["sessionId"][:8])


def test_a_waiting_alert_moves_on_to_the_question_that_is_still_open(shared, page):
    agent = fresh(shared, "late-asker")
    agent.send("wait_start", waitId="a", reason="First?")
    agent.send("wait_start", waitId="b", reason="Second?")
    page.goto(f"{shared.url}/alerts")
    firing = page.get_by_role("table", name="Firing alerts")
    expect(firing).to_contain_text("First?")
    agent.send("wait_end", waitId="a")
    expect(firing.locator(".sentence")).to_have_text(["Second?"])


def test_a_filter_keeps_sub_agents_and_a_card_shows_the_one_in_trouble(shared, page):
    parent = fresh(shared, "planner").send("turn_start")
    children = [fresh(shared, f"aide-{n}", parentRunId=parent.meta["runId"]) for n in range(9)]
    for child in children:
        child.send("llm_start")
    hang(children[-1])
    fresh(shared, "other").send("llm_start")
    page.goto(f"{shared.url}/?q=planner&layout=table")
    expect(live_runs(page)).to_have_count(10)
    button(page, "Cards").click()
    expect(live_runs(page).locator(".child-line").first).to_contain_text("aide-8")

    page.goto(parent.url)
    expect(page.locator(".notice")).to_contain_text("Its sub-agent aide-8: search has run")
    for _ in range(3):
        page.keyboard.press("j")
    expect(page.locator(":focus")).to_contain_text("aide-0")


def test_a_dead_process_names_all_its_agents_and_one_that_waited_is_not_alive(shared, page):
    events = [fresh(shared, name).event("llm_start") for name in "abc"]
    die(shared, "laptop", [*events, fresh(shared, "d").event("wait_start", reason="Go on?")])
    page.goto(shared.url)
    lost = needs(page).filter(has_text="Lost")
    expect(lost).to_contain_text(re.compile("a, b, c.*3 runs"))
    expect(page).to_have_title("(2) Live · Livehub")
    expect(page.get_by_role("button", name="Failed 3")).to_be_visible()
    expect(needs(page).filter(has_text="Go on?")).to_contain_text("Its process has disconnected")
    expect(live_runs(page).filter(has_text="Go on?").locator(".status")).to_have_text(
        "Disconnected"
    )

    # Every choice that is offered must silence it.
    for choice in range(2):
        press(button(lost, "Silence"))
        expect(page.get_by_role("radio")).to_have_count(2)
        page.get_by_role("radio").nth(choice).check()
        button(page.get_by_role("dialog"), "Silence").click()
        expect(page.get_by_role("link", name="1 silenced")).to_be_visible()
        page.mouse.move(0, 0)
        (silence,) = shared.get("/api/silences")["silences"]
        page.request.delete(f"{shared.url}/api/silences/{silence['id']}")
        expect(page.get_by_role("link", name="1 silenced")).to_have_count(0)


def test_a_long_run_that_was_just_lost_is_there_after_a_reload(shared, page):
    now = shared.get("/api/live")["atMs"]
    # An imported run raises no alert, so only the time of its loss can keep it listed.
    old = fresh(shared, "veteran", recordedAtMs=now - 3_600_000)
    die(shared, "old", [old.event("llm_start")])
    shared.wait_for(lambda: shared.get("/api/runs", status="lost")["runs"])
    page.goto(shared.url)
    expect(page.locator(".ended")).to_contain_text(re.compile("veteran.*Lost|Lost.*veteran"))
    expect(page.get_by_role("button", name="Failed 1")).to_be_visible()


def test_tokens_and_cost_that_are_not_known_say_so(shared, page):
    agent = fresh(shared, "counter").send("llm_start", model="unlisted")
    agent.send("llm_progress", message="Writing the arguments")
    page.goto(shared.url)
    expect(live_runs(page)).to_contain_text("Writing the arguments")
    before = sum(shared.get("/api/pulse")["tokens"])
    agent.send("token", content="Many words", count=5000)
    expect(live_runs(page)).to_contain_text("5K tokens")
    shared.wait_for(lambda: sum(shared.get("/api/pulse")["tokens"]) - before > 4000)
    expect(page.locator(".rate").first).to_contain_text("Tokens out")
    agent.send("llm_end")
    expect(live_runs(page)).to_contain_text("Tokens unknown")

    child = fresh(shared, "aide", parentRunId=agent.meta["runId"]).send("llm_start")
    child.send("llm_end", usage={"input": 90, "output": 10}, costUsd=0.5)
    expect(live_runs(page).locator(".card-foot")).to_contain_text("≥100 tokens≥$0.500")
    page.goto(agent.url)
    expect(page.locator(".figures")).to_contain_text("Cost, with sub-agentsat least $0.500")


def test_a_paused_page_says_so_and_its_buttons_tell_the_truth(shared, page):
    agent = hang(fresh(shared, "hanger"))
    page.goto(shared.url)
    expect(needs(page)).to_have_count(1)
    expect(button(needs(page), "Acknowledge")).to_be_enabled()
    page.keyboard.press("p")
    expect(page.get_by_role("button", name="Paused at")).to_be_visible()
    agent.send("tool_end", toolCallId="c")
    expect(button(needs(page), "Acknowledge")).to_be_disabled()

    page.get_by_role("link", name="Connect", exact=True).click()
    expect(page.get_by_role("list", name="Latest runs")).to_contain_text("hanger")
    fresh(shared, "newcomer").send("llm_start")
    expect(page.get_by_role("list", name="Latest runs")).to_contain_text("newcomer")


def test_at_1280_px_the_table_has_prompts_and_cards_fit_what_they_hold(shared, page):
    fresh(shared, "worker").send("turn_start", userPrompt="Sort the post")
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{shared.url}/?layout=table")
    expect(live_runs(page).locator(".cell-prompt")).to_be_visible()
    button(page, "Cards").click()
    assert page.locator(".card").bounding_box()["height"] < 140


def test_the_filter_leads_to_its_results_and_focus_follows_a_run_that_ends(shared, page):
    agent = fresh(shared, "worker").send("llm_start")
    hang(fresh(shared, "hanger"))
    page.goto(f"{shared.url}/?layout=table")
    for key in ("Enter", "ArrowDown"):
        page.get_by_role("searchbox").fill("work")
        page.keyboard.press(key)
        expect(page.locator(".run-row:focus")).to_contain_text("worker")
    agent.send("run_end")
    # Its agent's next run sends it down to the ended ones at once.
    fresh(shared, "worker").send("llm_start")
    ended = page.get_by_role("list", name="Ended runs")
    expect(ended.locator(".run-row:focus")).to_contain_text("Completed")


def test_a_new_card_above_the_pointer_is_whole_and_moves_nothing(shared, page):
    fresh(shared, "worker").send("llm_start")
    page.set_viewport_size({"width": 900, "height": 800})
    page.goto(shared.url)
    card = live_runs(page).filter(has_text="worker")
    card.hover()
    before = card.bounding_box()["y"]
    hang(fresh(shared, "zebra"))
    expect(needs(page)).to_be_in_viewport(ratio=1)
    assert abs(card.bounding_box()["y"] - before) <= 1
