"""What must hold on every view, with hostile text in every field that an agent fills."""

from pathlib import Path
from urllib.parse import urlencode

import httpx2
from playwright.sync_api import expect

from tests.browser.agents import Agent

AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
# As the forward button does, which spares loading the page for each view.
VISIT = "url => { history.pushState(null, '', url); dispatchEvent(new PopStateEvent('popstate')) }"


def hostile(field):
    markup = f"<img class=injected src=x onerror=alert(1)>{field}\"'></a><script>alert(2)</script>"
    return markup + "مرحبا بالعالم " + "W" * 300


def fill(hub):
    """A failed run and a live one, and everything that can hang from them."""
    source = "<img class=injected src=x>source"
    meta = {"sessionId": hostile("session"), "labels": {hostile("key"): hostile("label")}}
    agent = Agent(hub, hostile("agent"), hostile("run"), source, branch=hostile("branch"), **meta)
    tool = {"toolName": hostile("tool"), "args": {hostile("name"): hostile("args")}}
    sent = {
        "system": hostile("system"),
        "messages": [{"role": hostile("role"), "content": hostile("sent")}],
    }
    asked = [{"name": hostile("asked"), "args": {}}]
    agent.send("run_start", name=hostile("title"), controls=["cancel", "cancel_call", "pause"])
    agent.send("turn_start", userPrompt=hostile("prompt"))
    agent.send("llm_start", model=hostile("model"), provider=hostile("provider"), input=sent)
    agent.send("token", content=hostile("thinking"), thinking=True)
    agent.send("llm_end", content=hostile("content"), stopReason=hostile("stop"), toolCalls=asked)
    agent.send(
        "decision",
        decisionId="d",
        decisionType="rollback",
        confidence=0.5,
        selectedTools=[hostile("chosen")],
        alternatives=[{"option": hostile("option"), "reason": hostile("reason")}],
        **{field: hostile(field) for field in ("task", "reasoning", "expectedOutcome", "metadata")},
    )
    outcome = {"actualResult": hostile("actual"), "notes": hostile("notes")}
    agent.send("decision_outcome", decisionId="d", outcome="failure", **outcome)
    agent.send("tool_start", toolCallId=hostile("id"), decisionId="d", **tool)
    agent.send("tool_end", toolCallId=hostile("id"), result=hostile("result"), error=hostile("bad"))
    agent.send("tool_start", toolCallId="slow", slowAfterMs=1, **tool)
    agent.send("tool_progress", toolCallId="slow", message=hostile("progress"))
    agent.send("llm_start", model=hostile("model")).send("token", content=hostile("partial"))
    agent.send(hostile("type"))
    child = Agent(hub, hostile("child"), "child", source, parentRunId=hostile("run"))
    child.send("run_start", controls=["answer"])
    child.send(
        "wait_start", ask="question", reason=hostile("question"), options=[hostile("choice")]
    )
    child.send(
        "tool_start", toolCallId="c", toolName="pay", args={hostile("key"): hostile("asked")}
    )
    child.send("wait_start", toolCallId="c", ask="approval")
    Agent(hub, hostile("loser"), "failed", source).send("error.fatal", error=hostile("fatal"))
    refused = agent.event("run_end", status=hostile("status"))
    httpx2.post(f"{hub.url}/api/events", params={"source": source}, json=refused)
    silence = {"matchers": {"agent": hostile("x")}, "durationMs": 10**6, "comment": hostile("why")}
    httpx2.post(f"{hub.url}/api/silences", json=silence).raise_for_status()
    hub.wait_for(lambda: len(hub.get("/api/alerts")["alerts"]) >= 2)
    return agent.url.removeprefix(f"{hub.url}/")


def views(run):
    """Each view's path, with the fields that it must show."""
    return {
        "?layout=cards": "agent title prompt partial progress child question choice asked fatal",
        "?layout=table": "agent prompt tool question loser",
        f"{run}?at=0": "agent title prompt model branch tool task",
        f"{run}?item=2": "provider stop thinking content system sent asked",
        f"{run}?item=3": "id name args result bad",
        f"{run}?tab=transcript": "run session key label child thinking content partial",
        f"{run}?tab=events": "type progress",
        "history": "agent prompt fatal",
        "usage?by=model": "model",
        "usage?"
        + urlencode(
            {"by": f"label:{hostile('key')}", "a": hostile("label"), "b": hostile("other")}
        ): "label other",
        "errors": "tool bad agent fatal loser",
        "session?" + urlencode({"id": hostile("session")}): "session agent prompt content child",
        "tools": "tool agent bad",
        "decisions": "task reasoning expectedOutcome chosen option reason actual notes",
        "alerts": "tool fatal why",
        "connect": "source type status",
    }


def serious_violations(page, **options):
    results = page.evaluate(
        "options => axe.run(options)", {"resultTypes": ["violations"], **options}
    )
    return {
        violation["id"]: [node["target"] for node in violation["nodes"]]
        for violation in results["violations"]
        if violation["impact"] in ("serious", "critical")
    }


def check(page, view):
    assert page.locator(".injected, body script").count() == 0, view
    # Only contrast depends on the theme, so the second pass checks just that.
    for scheme, options in (("light", {}), ("dark", {"runOnly": ["color-contrast"]})):
        page.emulate_media(color_scheme=scheme)
        assert serious_violations(page, **options) == {}, (view, scheme)
    for width in (390, 1440):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view


def test_markup_stays_text_nothing_overflows_and_axe_finds_nothing_serious(hub, page, require):
    require("npm")
    assert AXE.exists(), "Run `npm ci` first."
    paths = views(fill(hub))
    page.add_init_script(path=AXE)
    page.goto(hub.url)
    for path, fields in paths.items():
        page.evaluate(VISIT, f"{hub.url}/{path}")
        for field in fields.split():
            expect(page.locator("main")).to_contain_text(f">{field}")
        check(page, path)

    page.get_by_role("link", name="Alerts").click()
    page.get_by_role("button", name="Silence", exact=True).first.click()
    expect(page.get_by_role("dialog")).to_contain_text("<img")
    check(page, "a dialog")
