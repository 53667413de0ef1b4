"""Setting a block from the page, seeing it everywhere, and ending it."""

import pytest
from playwright.sync_api import expect

from hub.client import Client, Denied
from tests.browser.agents import button, press
from tests.browser.chromium import DESKTOP, PHONE
from tests.support import call, tool_end, tool_start


@pytest.fixture
def client(hub):
    with Client(hub.url, token="", agent="shop", source="worker", control=True) as client:
        yield client


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_tool_is_blocked_from_tools_and_the_block_shows_until_it_is_ended(hub, client, page):
    wipe = client.tool(name="wipe")(lambda: None)
    wipe()
    assert client.flush(30)
    call(hub, "POST", "/api/events?source=<b>old</b>", json=[tool_start(name="wipe"), tool_end()])
    page.goto(f"{hub.url}/tools?tool=wipe")
    button(page, "Block this tool").click()
    form = page.get_by_role("dialog")
    expect(form).to_contain_text("It would have covered 2 calls")
    expect(form).to_contain_text("1 source can enforce it.1 cannot: <b>old</b>.")
    form.get_by_label("Comment").fill("it drops tables")
    press(button(form, "Block"))

    bar = page.get_by_role("region", name="Blocks in force")
    for view in ("", "history", "alerts", "connect"):
        page.goto(f"{hub.url}/{view}")
        expect(bar).to_contain_text(
            "Blocked: tool wipeSet by admin · until it is ended · “it drops"
        )
        expect(button(bar, "Not enforced by <b>old</b>")).to_be_visible()
        assert fits_the_screen(page)
    with pytest.raises(Denied, match="it drops tables"):
        wipe()
    button(page, "1 block in force").click()
    expect(page.get_by_role("dialog")).to_contain_text("Enforced by 1 source")
    expect(page.get_by_role("dialog")).to_contain_text("it takes no blocks")
    expect(button(page.get_by_role("dialog"), "Close")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")

    button(page, "Pause updates").click()
    press(button(bar, "End: Blocked: tool wipe"))
    expect(bar).to_have_count(0)
    assert hub.get("/api/blocks")["blocks"] == []


def test_a_call_opens_the_form_which_follows_what_is_typed(hub, client, page):
    with client.run(labels={"customer": "acme"}):
        client.model_call("gpt-4o").end()
        assert client.flush(30)
        page.goto(f"{hub.url}/runs/{hub.get('/api/runs')['runs'][0]['id']}?item=1")
        button(page, "Block this model").click()
        form = page.get_by_role("dialog")
        expect(form).to_contain_text("It applies to 1 live run, of shop.")
        form.get_by_label("Model").fill("")
        expect(button(form, "Block everything")).to_be_visible()
        form.get_by_label("Label").fill("acme")
        expect(form.get_by_role("alert")).to_contain_text("name=value")
        form.get_by_label("Label").fill("customer=globex")
        expect(form).to_contain_text("It applies to no live run.")
        form.get_by_label("Needs approval").check()
        form.get_by_label("For").select_option("1 hour")
        press(button(form, "Require approval"))
    bar = page.get_by_role("region", name="Blocks in force")
    expect(bar).to_contain_text("Needs approval: all calls for customer globex")
    (block,) = hub.get("/api/blocks")["blocks"]
    assert block["endsAtMs"] - block["createdAtMs"] == 3_600_000
