"""The audit log says who did what, outlives runs, and holds nothing of theirs."""

import pytest

from tests.node.clients import bearer, browser, named_tokens, stored_bytes
from tests.support import event

SECRET = "the-content-of-a-run"


@pytest.fixture
def start(start_hub, tmp_path):
    flags = named_tokens(tmp_path, ana="operator", ben="operator")
    return lambda *more: start_hub("--token", "root-token", *flags, *more)


def call(hub, name, method, path, body=None, **query):
    with browser(hub.url, headers=bearer(f"{name}-token")) as client:
        return client.request(method, path, json=body, params=query)


def entries(hub, **query):
    listed = call(hub, "root", "GET", "/api/audit", **query).json()["entries"]
    return [(entry["by"], entry["action"], entry["target"]) for entry in listed]


def send(hub, *events):
    call(hub, "root", "POST", "/api/events", list(events)).raise_for_status()
    return call(hub, "root", "GET", "/api/runs").json()["runs"][0]["id"]


def test_each_change_is_listed_once_with_who_made_it_and_outlives_its_run(start):
    hub = start()
    run = send(
        hub,
        event("run_start", prompt=SECRET, controls=["answer"]),
        event("wait_start", waitId="w", ask="approval", reason=SECRET),
    )
    denial = {"action": "deny", "waitId": "w", "text": SECRET, "key": "k"}
    commands = f"/api/runs/{run}/commands"
    assert call(hub, "ana", "POST", commands, denial).status_code == 202
    # Neither a repeat nor a refused command changes anything.
    assert call(hub, "ana", "POST", commands, denial).status_code == 202
    assert call(hub, "ben", "POST", commands, {"action": "pause"}).status_code == 409
    send(hub, event("error.fatal", error=SECRET))
    (alert,) = call(hub, "ana", "GET", "/api/alerts", kind="run_failed").json()["alerts"]
    for name in ("ana", "ben"):
        seen = call(hub, name, "POST", f"/api/alerts/{alert['id']}/acknowledge").json()
        assert seen["acknowledgedBy"] == "ana"
    wanted = {"matchers": {"agent": "x"}, "durationMs": 60_000, "comment": "Known"}
    silence = call(hub, "ben", "POST", "/api/silences", wanted).json()
    assert silence["by"] == "ben"
    call(hub, "ana", "DELETE", f"/api/silences/{silence['id']}")
    call(hub, "root", "GET", "/api/backup")
    call(hub, "root", "DELETE", "/api/runs", q=SECRET, dryRun="true")
    assert call(hub, "root", "DELETE", "/api/runs", q=SECRET).json()["deleted"] == 1
    assert SECRET.encode() not in stored_bytes(hub)

    hub.stop()
    hub.start()
    assert entries(hub) == [
        ("admin", "run.delete", run),
        ("admin", "backup", "history.db"),
        ("ana", "silence.end", silence["id"]),
        ("ben", "silence.add", silence["id"]),
        ("ben", "alert.acknowledge", alert["id"]),
        ("ana", "alert.acknowledge", alert["id"]),
        ("ana", "command.deny", run),
    ]
    assert entries(hub, by="ana", action="silence") == [("ana", "silence.end", silence["id"])]
    assert entries(hub, action="sil") == []
    assert [action for _, action, _ in entries(hub, target=run)] == ["run.delete", "command.deny"]
    assert call(hub, "ana", "GET", "/api/audit").status_code == 403


def test_pages_do_not_shift_and_only_newer_entries_push_one_out(start):
    hub = start("--retain", "1ms", "--max-size", "1MB")
    run = send(hub, event("run_start"))
    call(hub, "ana", "POST", f"/api/runs/{run}/commands", {"action": "end"})
    hub.wait_for(lambda: call(hub, "ana", "GET", f"/api/runs/{run}").status_code == 404)
    assert entries(hub) == [("ana", "command.end", run)]

    with browser(hub.url, headers=bearer("root-token")) as client:
        for n in range(260):
            client.put("/api/timing", params={"agent": n}, json={}).raise_for_status()
        first = client.get("/api/audit", params={"limit": 2}).json()
        client.put("/api/timing", params={"agent": "later"}, json={})
        second = client.get("/api/audit", params={"limit": 2, "cursor": first["next"]}).json()
    targets = [entry["target"] for entry in first["entries"] + second["entries"]]
    assert targets == ["259", "258", "257", "256"]
    hub.wait_for(lambda: len(entries(hub, limit=1000)) == 250)
    assert entries(hub, limit=1000)[-1] == ("admin", "timing.import", "11")
