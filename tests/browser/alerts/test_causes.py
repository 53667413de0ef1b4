"""Every figure leads to what is behind it, and nothing is cut without a way to the whole."""

import json
import re

from playwright.sync_api import expect

from tests.browser.agents import button, details, forgive, fresh, steps

DECISION = {"decisionType": "rollback", "reasoning": "It is safer"}


def copied(page, label):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('')")
    button(page, label).click()
    return page.wait_for_function("() => navigator.clipboard.readText()").json_value()


def test_the_download_holds_what_the_transcript_shows(shared, page):
    agent = fresh(shared, "teller")
    agent.send("turn_start", userPrompt="One?").send("llm_start").send("llm_end", content="Yes")
    agent.send_all(agent.call("a", "check", result="Half a page", error="Timed out"))
    agent.send("turn_end", finalContent="Yes")
    agent.send("turn_start", turnIndex=1, userPrompt="Two?")
    agent.send("llm_start").send("token", content="Perh").send("llm_end", error="Overloaded")
    agent.send("turn_end", turnIndex=1, finalContent="I cannot say")
    agent.send("turn_start", turnIndex=2, userPrompt="Three?")
    agent.send("llm_start").send("llm_end", content="No")
    agent.send("turn_end", turnIndex=2, finalContent="No").send("run_end")
    page.goto(f"{agent.url}?tab=transcript")
    failure = "The model call failed: Overloaded"
    said = ["One?", "Yes", "Yes", "Two?", "Perh", failure, "I cannot say", "Three?", "No"]
    expect(page.locator(".message p")).to_have_text(said)

    with page.expect_download() as download:
        page.get_by_role("link", name="Download trajectory").click()
    messages = json.loads(download.value.path().read_text())["messages"]
    assert [message["content"] for message in messages] == [
        *("One?", "Yes", "", "Half a page\n\nError: Timed out", "Yes"),
        *("Two?", "Perh\n\nError: Overloaded", "I cannot say", "Three?", "No"),
    ]


def test_a_traceback_is_whole_and_the_error_count_leads_to_the_call(shared, page):
    frames = "".join(f'  File "step_{n}.py", line {n}, in go\n    go()\n' for n in range(80))
    error = f"Traceback (most recent call last):\n{frames}KeyError: 'tide'"
    agent = fresh(shared, "thrower")
    agent.send_all(agent.call("a", "fine")).send("llm_start", model="small")
    agent.send("error.fatal", error=error)
    page.goto(shared.url)
    expect(page.locator(".need-message")).to_have_text("small: KeyError: 'tide'")
    page.goto(agent.url)
    expect(page.locator(".notice > p")).to_have_text("KeyError: 'tide'")
    expect(page.locator(".notice pre")).to_contain_text("step_40.py")
    assert copied(page, "Copy the whole error") == error
    page.locator(".figures").get_by_role("link", name="1").click()
    expect(steps(page).and_(page.locator("[aria-pressed=true]"))).to_contain_text("small")

    quiet = fresh(shared, "quitter").send("run_end", status="failed", outcome="Out of stock")
    page.request.post(
        f"{shared.url}/api/silences", data={"matchers": {"kind": "*"}, "durationMs": 10**6}
    )
    page.goto(quiet.url)
    expect(page.locator(".notice")).to_contain_text("Out of stock")


def test_every_view_gives_the_line_of_an_error_that_says_why(shared, page):
    error = "Command failed:\n  git push origin main\nfatal: the remote end hung up\n"
    agent = fresh(shared, "pusher").send("turn_start", userPrompt="Push it")
    agent.send_all(agent.call("a", "git", error=error)).send("error.fatal", error=error)
    views = ("", "alerts", "history", "tools?tool=git", f"session?id={agent.meta['sessionId']}")
    for url in (*(f"{shared.url}/{view}" for view in views), agent.url):
        page.goto(url)
        reasons = page.get_by_role("main").get_by_text("fatal: the remote end hung up")
        expect(reasons.first).to_be_visible()
        expect(page.get_by_text(re.compile(r"Command failed:$"))).to_have_count(0)


def test_long_text_can_be_read_and_copied_whole_even_while_it_streams(shared, page):
    text = "".join(f"{n} " for n in range(20_000))
    agent = fresh(shared, "writer").send("llm_start").send("token", content=text)
    page.goto(f"{agent.url}?item=1")
    assert copied(page, "Copy text") == text
    page.get_by_role("button", name="Show the other").click()
    expect(details(page)).to_contain_text("19999")
    agent.send("llm_end").send("run_end")
    page.goto(agent.url)
    assert copied(page, "Copy latest answer") == text


def test_the_end_of_a_long_run_and_any_moment_in_it_are_one_step_away(shared, page):
    agent = fresh(shared, "marathon")
    calls = (agent.call(f"c{n}", f"step_{n}", n * 100, n * 100 + 80) for n in range(2000))
    agent.send_all([event for call in calls for event in call])
    page.goto(f"{agent.url}?tab=transcript")
    button(page, "Go to the end").click()
    expect(page.get_by_text("step_1999")).to_be_in_viewport()

    page.goto(f"{agent.url}?at=150040")
    expect(steps(page).filter(has_text="step_1500")).to_be_in_viewport()
    page.get_by_label("Go to a time in the run").fill("1:10.05")
    page.keyboard.press("Enter")
    expect(steps(page).filter(has_text="step_700")).to_be_in_viewport()
    expect(details(page).locator(".who")).to_have_text(["step_700"])


def test_a_run_sent_in_one_batch_keeps_its_time_its_order_and_its_models(shared, page):
    agent, minutes = fresh(shared, "late"), 600_000
    agent.send_all(
        [
            agent.event("run_start", 0),
            agent.event("turn_start", 1000, userPrompt="Pay the bill"),
            agent.event("llm_start", 1000, model="large"),
            agent.event("llm_end", 2000, costUsd=0.97),
            agent.event("wait_start", 2000),
            agent.event("wait_end", 2000 + minutes),
            agent.event("llm_start", 2000 + minutes, model="small"),
            agent.event("llm_end", 4000 + minutes, costUsd=0.03),
            agent.event("error.fatal", 4000 + minutes, error="Declined"),
        ]
    )
    page.goto(agent.url)
    expect(page.locator(".figures")).to_contain_text("Time10m 04s")
    labels = ["Turn 1", "large", "Wait", "small", "Alert: Failed"]
    expect(steps(page).locator(".span-label")).to_have_text(labels)
    expect(page.locator(".model-row")).to_contain_text([re.compile("large.*97%"), "small"])


def test_a_tool_leads_to_its_old_failures_and_owns_up_to_its_hangs(shared, page):
    agent = fresh(shared, "planner")
    agent.send_all(agent.call("bad", "crawl", error="Refused by robots"))
    agent.send_all([e for n in range(19) for e in agent.call(f"c{n}", "crawl", durationMs=200)])
    for _ in range(5):
        hung = fresh(shared, "planner")
        hung.send("tool_start", 0, toolCallId="c", toolName="crawl", slowAfterMs=30_000)
        hung.send("run_end", 45_000, status="cancelled")
    page.goto(f"{shared.url}/tools")
    row = page.get_by_role("row").filter(has_text="crawl")
    expect(row.get_by_role("cell")).to_contain_text(["crawl", "25", "1", "5", "76%", "30 s"])
    expect(details(page)).to_contain_text("5 of 25 calls never finished, the longest after 45 s")
    row.get_by_role("link", name="5 interrupted").click()
    expect(details(page).get_by_role("img", name="Interrupted")).to_have_count(5)
    row.get_by_role("link", name="1 failed").click()
    details(page).get_by_role("link", name="Refused by robots").click()
    expect(steps(page).and_(page.locator("[aria-pressed=true]"))).to_contain_text("Refused by")


def test_a_decision_has_all_its_own_calls_and_links_both_ways(shared, page):
    other = fresh(shared, "other")
    other.send(
        "decision", decisionId="d", task="Theirs", **DECISION | {"decisionType": "file_edit"}
    )
    agent = fresh(shared, "fixer")
    for n in range(25):
        start = agent.event("tool_start", toolCallId=f"c{n}", toolName=f"t{n}", decisionId="d")
        agent.send_all([start, agent.event("tool_end", toolCallId=f"c{n}")])
    # The hub has stored the calls by the time that it answers this.
    shared.get("/api/runs")
    agent.send("decision", decisionId="d", task="Ours", **DECISION)
    assert shared.get("/api/tool-executions", decisionId="d")["executions"] == []

    page.goto(f"{shared.url}/decisions?type=rollback")
    expect(page.locator(".figures")).to_contain_text("Decisions1")
    button(details(page), "Show more").click()
    expect(details(page).locator(".link-list a")).to_have_count(25)
    details(page).locator(".link-list a").last.click()
    details(page).get_by_role("link", name="Ours").click()
    expect(details(page).locator(".link-list a")).to_have_count(25)
    page.get_by_role("link", name="See it in Decisions").click()
    expect(page.locator("tr.chosen")).to_contain_text("Ours")


def test_an_answer_that_no_longer_loads_is_called_out_of_date(shared, page, complaints):
    page.goto(f"{shared.url}/alerts")
    expect(page.get_by_text("No alert has resolved yet")).to_be_visible()
    page.route("**/api/incidents?*", lambda route: route.fulfill(status=500, json={"error": "Oh."}))
    expect(page.get_by_role("alert")).to_have_text("Some of this is out of date. Oh.")
    page.unroute("**/api/incidents?*")
    expect(page.get_by_role("alert")).to_have_count(0)
    forgive(complaints, "500")


def test_a_call_that_came_as_a_preview_is_fetched_whole(shared, page):
    agent, result = fresh(shared, "reader"), "word " * 2000 + "The end"
    agent.send_all(agent.call("a", "read", result=result)).send("run_end")
    # The hub gives the same previews as it does for a run that is too large.
    detail = agent.url.replace("/runs/", "/api/runs/")
    page.route(detail, lambda route: route.continue_(url=f"{detail}?brief=true"))
    assert page.request.get(f"{detail}?brief=true").json()["calls"][0]["previewed"]
    page.goto(f"{agent.url}?item=1")
    expect(details(page)).to_contain_text("The end")
