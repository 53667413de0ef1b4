"""Durable waits and edits over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.node.clients import bearer, named_tokens, request
from tests.support import event, only_run, tool_start

KEY = "sk-proj-" + "a1B2c3D4" * 5
ARGS = {"amount": 40, "token": KEY, "header": {"name": "X", "value": "1"}}


def ask(hub, source="shop-1", **wait):
    meta = {"agent": "billing", "sessionId": source}
    wait = {"waitId": "w", "toolCallId": "c1", "durable": True, "callDigest": "d1g", **wait}
    hub.send([tool_start(args=ARGS, meta=meta, pending=True), event("wait_start", **wait)], source)
    return f"/api/runs/{only_run(hub, source=source)['id']}"


def approve(hub, run, token=None, **fields):
    body = {"action": "approve", "waitId": "w", **fields}
    return request(hub, "POST", f"{run}/commands", json=body, headers=bearer(token))


@pytest.mark.process
def test_an_edit_and_its_claim_survive_kills_and_only_the_worker_sees_its_secret(hub):
    run = ask(hub, editable=True)
    edit = {"token": "hunter-two", "amount": 25}
    with ThreadPoolExecutor() as pool:
        listed = pool.submit(hub.get, "/api/commands/unclaimed", agent="billing", wait="30s")
        id = approve(hub, run, args=edit).json()["id"]
        (frame,) = listed.result()["commands"]
    assert (frame["agent"], frame["sessionId"], frame["callDigest"]) == ("billing", "shop-1", "d1g")
    assert hub.get("/api/commands/unclaimed", agent="other")["commands"] == []
    assert hub.get("/api/commands/pending", source="shop-1")["commands"] == []
    claim = f"/api/commands/{id}/claim?source=worker&epoch="
    for epoch, status in [("a", 200), ("b", 409)]:
        hub.kill()
        hub.start()
        assert request(hub, "POST", claim + epoch).status_code == status
    assert request(hub, "POST", claim + "a").json()["args"] == edit
    assert hub.get("/api/commands/unclaimed")["commands"] == []
    assert hub.get("/api/commands/pending", source="worker")["commands"] == [frame]

    hub.send([event("command_result", commandId=id, status="applied")], "worker")
    (wait,) = hub.get(run)["waits"]
    assert wait["editedArgs"] == {"token": "[redacted]", "amount": 25}
    assert wait["originalArgs"] == {"token": "[redacted]", "amount": 40}
    seen = json.dumps([hub.get(path) for path in (run, f"{run}/events", "/api/live")])
    assert "hunter-two" not in seen
    assert "d1g" not in seen

    def is_erased():
        files = (path for path in hub.data.rglob("*") if path.is_file())
        return not any(b"hunter-two" in path.read_bytes() for path in files)

    hub.wait_for(is_erased, 60)


def test_edits_that_are_refused_leave_the_wait_open(hub):
    fixed, run = ask(hub, "fixed"), ask(hub, editable=True)
    assert approve(hub, fixed, args={"amount": 1}).status_code == 409
    for fields, cause in [
        ({"args": {"header": {"name": "X", "value": "Bearer [redacted]"}}}, "args.header still"),
        ({"args": {"note": "a… [cut: 90000 bytes in all]"}}, "args.note still"),
        ({"args": {"note": "x " * 200_000}}, "over the limit"),
        ({"args": [1]}, "args"),
        ({"args": {"amount": 1}, "action": "deny"}, "only with approve"),
    ]:
        answer = approve(hub, run, **fields)
        assert (answer.status_code, cause in answer.json()["error"]) == (400, True), answer.text
    assert approve(hub, run, args={"amount": 1}).status_code == 202


def test_a_limited_token_has_only_its_own_answers_and_an_offer_is_audited(start_hub, tmp_path):
    limited = "role = 'ingest'\nsources = ['shop-*']"
    tokens = named_tokens(tmp_path, shop=limited, ana="operator")
    hub = start_hub("--token", "admin", "--lost-after", "50ms", *tokens)
    run = ask(hub)
    own, other = (approve(hub, each, "ana-token").json()["id"] for each in (run, ask(hub, "bank")))

    def as_shop(method, path):
        return request(hub, method, f"/api/commands/{path}", headers=bearer("shop-token"))

    assert [each["id"] for each in as_shop("GET", "unclaimed").json()["commands"]] == [own]
    assert as_shop("POST", f"{other}/claim?source=shop-2").status_code == 404
    assert as_shop("POST", f"{own}/claim?source=bank").status_code == 403
    assert as_shop("POST", f"{own}/claim?source=shop-2").status_code == 200
    hub.wait_for(lambda: hub.get(f"/api/commands/{own}")["stuck"])
    assert as_shop("POST", f"{own}/offer").status_code == 403
    offer = "POST", f"/api/commands/{own}/offer"
    statuses = [request(hub, *offer, headers=bearer("ana-token")).status_code for _ in range(2)]
    assert statuses == [200, 409]
    entry = hub.get("/api/audit")["entries"][0]
    assert (entry["by"], entry["action"], entry["target"]) == ("ana", "command.offer", run[10:])


def test_a_new_secret_is_masked_in_what_the_worker_reports(hub):
    def edit_and_claim(run):
        id = approve(hub, run, args={"to": "hunter-two"}).json()["id"]
        assert request(hub, "POST", f"/api/commands/{id}/claim?source=worker").status_code == 200
        return id

    wait = event("wait_start", waitId="w", toolCallId="c1", durable=True, editable=True)
    hub.send([tool_start(args={"to": KEY}, pending=True), wait], "shop")
    run = f"/api/runs/{only_run(hub)['id']}"
    refusal = {"status": "refused", "reason": "to: Invalid value 'hunter-two'"}
    hub.send([event("command_result", commandId=edit_and_claim(run), **refusal)], "worker")
    assert "names to" in hub.get(run)["commands"][0]["reason"]
    edit_and_claim(run)
    hub.send([tool_start(args={"to": "hunter-two"})], "worker")
    assert hub.get(run)["status"] == "running"
    assert "hunter" not in json.dumps([hub.get(each) for each in (run, f"{run}/events")])


def test_the_answers_in_a_restored_backup_are_stuck_until_they_are_offered(
    hub, start_hub, tmp_path
):
    unclaimed, claimed = (approve(hub, ask(hub, source)).json()["id"] for source in "ab")
    assert request(hub, "POST", f"/api/commands/{claimed}/claim?source=w").status_code == 200
    (tmp_path / "restored").mkdir()
    (tmp_path / "restored/history.db").write_bytes(request(hub, "GET", "/api/backup").content)
    restored = start_hub(data=tmp_path / "restored")
    assert restored.get("/api/commands/unclaimed")["commands"] == []
    firing = restored.get("/api/alerts", state="firing")["alerts"]
    assert [alert["kind"] for alert in firing] == 2 * ["answer_stuck"]
    for id in (unclaimed, claimed):
        steps = ("claim?source=w", "offer", "claim?source=w")
        answers = [request(restored, "POST", f"/api/commands/{id}/{step}") for step in steps]
        assert [answer.status_code for answer in answers] == [409, 200, 200]
