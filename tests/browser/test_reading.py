"""Reading what happened: search, Markdown, media, and finding one's place."""

import base64
import json
import re
import struct
import zlib

import pytest
from playwright.sync_api import expect

from hub.history.write import index
from hub.project.pipeline import indexer
from tests.browser.agents import Agent, button, details, forgive, fresh, live_runs, obedient, steps
from tests.browser.chromium import DESKTOP, PHONE

ANSWER = """## Tides

Leave at **dawn**, says [the almanac](https://example.com/almanac).

| Port | High |
| --- | ---: |
| Brest | 06:12 |

```python
print("ebb")
```

<img src="https://example.com/raw.png" onerror="alert(1)">

![A chart](https://example.com/chart.png?secret=1) [Run it](javascript:alert(1))
"""


def picture(width, height):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    rows = zlib.compress((b"\0" + bytes(range(width))) * height)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_search_lands_on_the_call_and_steps_between_matches(shared, page):
    agent = Agent(shared, "sailor")
    results = {
        150: {"log": "calm\n" * 15_000 + "Écueil ahead"},
        180: "another ecueil",
        9: "shoals",
    }
    calls = [agent.call(f"c{n}", f"look_{n}", result=results.get(n, "calm")) for n in range(1, 201)]
    agent.send_all([event for call in calls for event in call]).send("run_end")
    page.goto(f"{shared.url}/history?q=ecueil")
    expect(page.locator(".match mark")).to_have_text(["Écueil", "ecueil"])
    page.get_by_role("link", name="sailor").click()
    panel = details(page)
    for press, place, tool, word in [
        (None, "1 of 2", "look_150", "Écueil"),
        ("Next match", "2 of 2", "look_180", "ecueil"),
        ("Previous match", "1 of 2", "look_150", "Écueil"),
    ]:
        if press:
            button(panel, press).click()
        expect(panel.get_by_role("heading", level=2)).to_have_text(tool)
        expect(panel.get_by_role("status")).to_have_text(place)
        expect(panel.locator("mark")).to_have_text(word)
        expect(panel.locator("mark")).to_be_in_viewport()
    button(panel, "Close").click()
    box = page.get_by_role("searchbox", name="Find in this run")
    box.fill("ecueil shoal")
    expect(panel.get_by_role("status")).to_have_text("3 found")
    box.press("Enter")
    expect(panel.locator("mark")).to_have_text("shoals")


def test_a_session_a_label_and_a_decision_are_found(shared, page):
    agent = Agent(shared, "clerk", sessionId="sess-7f3a", labels={"customer": "northwind"})
    choice = {"decisionType": "rollback", "task": "Moor the ketch", "reasoning": "A gale"}
    agent.send("decision", decisionId="d", **choice).send("run_end")
    for word in ("sess-7f3a", "northwind", "ketch"):
        page.goto(f"{shared.url}/history?q={word}")
        page.locator(".match").click()
        expect(details(page).locator("mark")).to_have_text(word)


def test_the_page_says_when_the_index_is_behind(shared, page, complaints, monkeypatch):
    monkeypatch.setattr(indexer, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(index, "step", lambda db, most_bytes: 1)
    Agent(shared, "late").send("turn_start", userPrompt="ebb")
    page.goto(f"{shared.url}/history?q=ebb")
    expect(page.get_by_text("The search index is behind, so some")).to_be_visible()
    forgive(complaints, "503")


def test_markdown_is_rendered_harmlessly_with_a_switch_to_its_source(shared, page):
    agent = obedient(shared, "writer").send("llm_start").send("llm_end", content=ANSWER)
    agent.send("wait_start", waitId="w", ask="approval", reason="Delete **all** of `/srv`?")
    page.goto(f"{agent.url}?tab=transcript")
    said = page.locator(".transcript")
    expect(said.get_by_role("heading")).to_have_text("Tides")
    expect(said.locator("strong")).to_have_text("dawn")
    expect(said.get_by_role("cell")).to_have_text(["Brest", "06:12"])
    expect(said.locator("pre")).to_have_text('print("ebb")')
    expect(said).to_contain_text('<img src="https://example.com/raw.png"')
    expect(said.locator("img")).to_have_count(0)
    expect(said.locator(".markdown a")).to_have_text(["the almanac", "Image, not loaded A chart"])
    expect(page.locator(".asking")).to_contain_text("Delete **all** of `/srv`?")
    button(page, "Source").click()
    expect(said).to_contain_text("Leave at **dawn**")
    page.reload()
    expect(button(page, "Source")).to_have_attribute("aria-pressed", "true")


def test_pictures_show_and_no_field_of_a_message_is_hidden(shared, page, complaints):
    content = [
        {"type": "text", "text": "What is *this*?", "citations": ["The pilot book"]},
        {"type": "image_url", "image_url": {"url": picture(200, 100)}},
        {"type": "input_file", "filename": "log.pdf", "file_data": "data:;base64,JVBERi0xLjcK"},
        {"type": "media", "mediaType": "image/png", "bytes": 1, "id": "../backup"},
        {"type": "media", "mediaType": "text/csv", "bytes": 2, "id": "0" * 32},
    ]
    asked = [
        {"name": "zoom", "arguments": {"factor": 3}},
        {"type": "function", "function": {"name": "crop", "arguments": '{"side":"port"}'}},
    ]
    agent = fresh(shared, "viewer").send("llm_start", input=[{"role": "user", "content": content}])
    agent.send("llm_end", toolCalls=asked)
    agent.send_all(agent.call("c", "zoom", result={"image": picture(120, 60)}))
    page.goto(f"{agent.url}?tab=transcript&item=1")
    expect(details(page).locator("img")).to_have_js_property("naturalWidth", 200)
    expect(page.locator(".transcript img")).to_have_js_property("naturalWidth", 120)
    for text in (
        "The pilot book",
        "application/pdf, 9 bytes",
        "log.pdf",
        "text/csv, 2 bytes: not kept",
        '"factor": 3',
        '"side": "port"',
    ):
        expect(details(page)).to_contain_text(text)
    expect(details(page).locator("a[download]")).to_have_text("application/pdf, 9 bytes")
    forgive(complaints, "404")


def test_a_call_that_its_worker_passed_over_says_so(shared, page):
    agent = fresh(shared, "billing")
    agent.send("tool_start", toolCallId="c", toolName="refund", pending=True)
    agent.send("wait_start", toolCallId="c", durable=True).send("wait_end", toolCallId="c")
    agent.send("run_end")
    page.goto(agent.url)
    expect(page.get_by_text("Never started").first).to_be_visible()


def test_a_sessions_trajectory_has_both_of_its_agents(shared, page):
    for name in ("triage", "billing"):
        agent = Agent(shared, name, sessionId="s1").send("turn_start", userPrompt=f"To {name}")
        agent.send("turn_end", finalContent=f"From {name}").send("run_end")
    page.goto(f"{shared.url}/session?id=s1")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download trajectory").click()
    file = json.loads(download.value.path().read_text())
    assert [(message.get("name"), message["content"]) for message in file["messages"]] == [
        (None, "To triage"),
        (None, "From triage"),
        (None, "To billing"),
        ("billing", "From billing"),
    ]
    assert file["metadata"]["agents"] == ["triage", "billing"]


def test_model_calls_are_numbered(shared, page):
    agent = fresh(shared, "counter")
    for n in range(1, 9):
        said = [agent.event("llm_start", model="m"), agent.event("llm_end", content=f"Answer {n}")]
        agent.send_all([*said, *agent.call(f"c{n}", "look")])
    page.goto(agent.url)
    steps(page).filter(has_text="#7").click()
    expect(details(page)).to_contain_text(re.compile("#7.*Answer 7"))
    button(page, "Transcript").click()
    expect(page.locator(".message", has_text="#7")).to_contain_text("Answer 7")


@pytest.mark.parametrize("device", [PHONE])
def test_a_runs_cost_shows_on_a_phone(shared, page):
    agent = Agent(shared, "payer", sessionId="s").send("llm_start").send("llm_end", costUsd=0.25)
    paths = "/?layout=table", "/?layout=cards", "/history", "/session?id=s"
    for url in (*(shared.url + path for path in paths), agent.url):
        page.goto(url)
        places = ".run-row, .card, tbody tr, .session-run-head, .run-heading:has(.notices)"
        expect(page.locator(places).get_by_text("$0.25")).to_be_in_viewport(ratio=1)


def test_the_keyboard_keeps_its_place_in_cards(shared, page):
    for n in range(40):
        obedient(shared, f"card-{n:02}")
    page.goto(f"{shared.url}/?layout=cards")
    expect(live_runs(page).first).to_be_visible()
    focused = page.locator(":focus")
    seen = []
    for _ in range(30):
        page.keyboard.press("j")
        seen.append(focused.inner_text())
        page.evaluate("new Promise(requestAnimationFrame)")
    assert len(set(seen)) == 30
    page.keyboard.press("Enter")
    expect(page.locator(".run-title")).to_contain_text(seen[-1])
    page.go_back()
    expect(focused).to_have_text(seen[-1])
    expect(focused).to_be_in_viewport()
    page.keyboard.press("Tab")
    expect(focused).to_have_role("button")
    page.keyboard.press("k")
    expect(focused).to_have_text(seen[-2])


def test_going_back_returns_the_focus_to_the_link_that_was_followed(shared, page):
    parent = Agent(shared, "lead", sessionId="s").send("turn_start", userPrompt="Go")
    Agent(shared, "aide", parentRunId="lead-1").send("turn_start", userPrompt="Help")
    focused = page.locator(":focus")
    page.goto(parent.url)
    for name, heading in (("aide", "aide"), ("test", "History")):
        details(page).get_by_role("link", name=name).press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        page.go_back()
        expect(focused).to_contain_text(name)
    steps(page).first.press("Enter")
    button(details(page), "Close").press("Enter")
    expect(focused).to_contain_text("Turn 1")
