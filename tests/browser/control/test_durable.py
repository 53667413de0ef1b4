"""Editing a call, and following the answer to a durable wait."""

import pytest
from playwright.sync_api import expect

from tests.browser.agents import asking, button, commands, details, needs, steps
from tests.browser.chromium import PHONE
from tests.support import call

KEY = "sk-proj-" + "a1B2c3D4" * 5
ARGS = {"to": "ada", "amount": 40, "api_key": KEY, "note": f"paid with {KEY}"}


@pytest.mark.parametrize("device", [PHONE], ids=["phone"])
def test_an_edit_is_sent_alone_and_followed_until_a_worker_settles_it(shared, page):
    agent = asking(shared, "billing", ARGS, durable=True, editable=True)
    page.goto(shared.url)
    card, dialog = needs(page), page.get_by_role("dialog")
    button(card, "Edit, then approve").tap()
    approve = button(dialog, "Approve as edited")
    for name, text, problem in [
        ("note", "paid: [redacted]", "still holds"),
        ("amount", "4o", "JSON"),
    ]:
        before = dialog.get_by_label(name).input_value()
        dialog.get_by_label(name).fill(text)
        expect(dialog.get_by_role("alert")).to_contain_text(problem)
        expect(approve).to_be_disabled()
        dialog.get_by_label(name).fill(before)
    dialog.get_by_label("amount").fill("12345678901234567891")
    approve.tap()
    expect(card).to_contain_text("It waits for a worker")
    (command,) = commands(agent)
    assert command["args"] == {"amount": 12345678901234567891}

    claim = f"/api/commands/{command['id']}/claim"
    assert call(shared, "POST", f"{claim}?source=dies").status_code == 200
    expect(card).to_contain_text("Answer stuck")
    button(card, "Offer again…").tap()
    button(dialog, "Offer again").tap()
    expect(card).to_contain_text("It waits for a worker")
    assert call(shared, "POST", f"{claim}?source=test").status_code == 200
    agent.send_all(
        [
            agent.event("command_result", commandId=command["id"], status="applied"),
            agent.event("tool_end", toolCallId="c"),
        ]
    )
    page.goto(agent.url)
    steps(page).filter(has_text="shell").first.tap()
    edits = details(page).get_by_role("group", name="Edits")
    expect(edits).to_have_text("The agent asked foramount40Edited toamount12345678901234567891")
