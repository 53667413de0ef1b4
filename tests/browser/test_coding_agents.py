from playwright.sync_api import expect

from tests.browser.agents import needs
from tests.browser.coding_agents import LAST_WORDS, hook, three_sessions

# A headless browser has no speaker.
COUNT_NOTES = """
window.notes = 0;
OscillatorNode.prototype.start = () => { notes++; };
OscillatorNode.prototype.stop = () => {};"""


def test_sessions_in_one_folder_and_whose_turn_it_is(page, start_hub):
    hub = start_hub("--slow-default", "100ms")
    three_sessions(hub)
    page.add_init_script(COUNT_NOTES)
    page.goto(hub.url)

    expect(needs(page).filter(has_text="Flaky sync test")).to_contain_text("$ pytest tests/sync -x")
    expect(needs(page).filter(has_text="Tide cache").get_by_role("listitem")).to_have_text(
        ["SQLite", "Postgres"]
    )
    expect(page.locator(".card .context")).to_contain_text(["Flaky", "Tide cache", "Date parsing"])
    your_turn = needs(page).filter(has_text="Your turn")
    expect(your_turn).to_contain_text("Date parsing")
    expect(your_turn).to_contain_text(LAST_WORDS)

    your_turn.get_by_role("button", name="Dismiss").click()
    page.mouse.move(0, 0)
    expect(your_turn).to_have_count(0)
    assert hub.get("/api/alerts", kind="your_turn")["alerts"][0]["resolution"] == "dismissed"

    hook(hub, "a", "Stop", last_assistant_message="It passes.")
    expect(your_turn).to_contain_text("It passes.")
    assert page.evaluate("notes") == 0
    page.get_by_role("button", name="Sound when it is your turn").click()
    page.reload()
    hook(hub, "a", "UserPromptSubmit", prompt="Again")
    expect(page.locator(".card", has_text="Again")).to_be_visible()
    expect(your_turn).to_have_count(0)
    hook(hub, "a", "Stop")
    page.wait_for_function("() => notes > 0")

    (run,) = hub.get("/api/runs", sessionId="c")["runs"]
    page.goto(f"{hub.url}/runs/{run['id']}?item=3")
    edit = page.locator(".block", has_text="- strptime(text, ISO)")
    expect(edit).to_contain_text("+ fromisoformat(text)")


def test_folders_of_the_same_name_are_told_apart(shared, page):
    folders = ["/home/me/shop/services/api", "/home/me/bank/services/api", "/home/me/notes"]
    for folder in folders:
        hook(shared, folder, "SessionStart", cwd=folder)
        hook(shared, folder, "UserPromptSubmit", cwd=folder, prompt="Tidy up")
        hook(shared, folder, "PermissionRequest", cwd=folder, tool_name="Bash", tool_input={})
    page.goto(shared.url)
    names = ["shop/…/api", "bank/…/api", "notes"]
    expect(needs(page).locator("a.who")).to_have_text(names)
    for place in ("?layout=cards", "?layout=table", "history"):
        page.goto(f"{shared.url}/{place}")
        for name in names:
            expect(page.locator(".runs, table").get_by_text(name, exact=True)).to_have_count(1)
