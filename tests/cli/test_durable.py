"""Editing a call, and offering a stuck answer again, from the terminal."""

from tests.cli.commands import livehub
from tests.support import call, event, only_run, tool_start


def test_approve_edits_a_call_and_offer_frees_its_answer(start_hub):
    hub = start_hub("--lost-after", "50ms")
    wait = event("wait_start", waitId="w", toolCallId="c1", durable=True, editable=True)
    hub.send([tool_start(args={"zip": "02134", "amount": 40}, pending=True), wait])
    run = only_run(hub)["id"]
    approve = "approve", run, "--wait-id", "w", "--set", "zip=10001"
    assert "amount must be JSON" in livehub(hub.url, *approve, "--set", "amount=lots").err
    said = livehub(hub.url, *approve, "--set", "amount=25", "--timeout", "0").out
    assert '"amount":25' in said
    assert "waits for a worker" in said
    (frame,) = hub.get("/api/commands/unclaimed")["commands"]
    assert frame["args"] == {"zip": "10001", "amount": 25}

    call(hub, "POST", f"/api/commands/{frame['id']}/claim?source=gone")
    hub.wait_for(lambda: hub.get(f"/api/commands/{frame['id']}")["stuck"])
    assert f"`livehub offer {frame['id']}`" in livehub(hub.url, "show", run).out
    assert livehub(hub.url, "offer", frame["id"]).code == 0
    assert hub.get("/api/commands/unclaimed")["commands"] == [{**frame, "offers": 1}]
