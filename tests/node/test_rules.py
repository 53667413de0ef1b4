"""The routes for rules, on a real hub."""

import json
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from hub.engine.alerts.rules import KINDS
from tests.node.clients import bearer, named_tokens
from tests.support import call, event, tool_end, tool_start

BUILD = {"kind": "tool_slow", "tool": "build", "after": "20m"}
FILE = '[[rules]]\nkind = "tool_slow"\ntool = "build"\nafter = "90s"\n'


def add(hub, rule, **options):
    answer = call(hub, "POST", "/api/rules", json={"rule": rule}, **options)
    assert answer.status_code == 201, answer.text
    return answer.json()


def open_threshold(hub):
    return hub.get("/api/live")["runs"][0]["tools"][0]["thresholdMs"]


def replays():
    children = psutil.Process().children(recursive=True)
    alive = [child.as_dict(["cmdline", "pid"]) for child in children]
    return [psutil.Process(c["pid"]) for c in alive if "hub.history.replay" in (c["cmdline"] or ())]


@pytest.fixture
def settings(tmp_path):
    path = tmp_path / "hub.toml"
    path.write_text(FILE)
    return path


@pytest.mark.process
def test_rules_apply_after_the_files_and_outlast_a_reload_and_a_crash(start_hub, settings):
    hub = start_hub("--config", settings)
    hub.send([tool_start(name="build")])
    added = add(hub, BUILD)
    in_file, listed = hub.get("/api/rules")["rules"]
    assert (listed, listed["origin"], listed["rule"]) == (added, "api", BUILD)
    assert (in_file["origin"], in_file["rule"]) == ("file", BUILD | {"after": "90s"})
    assert open_threshold(hub) == 1_200_000

    path = f"/api/rules/{added['id']}"
    changed = call(hub, "PUT", path, json={"rule": BUILD | {"after": "1.5h"}}).json()
    settings.write_text(FILE.replace("90s", "10m"))
    assert call(hub, "POST", "/api/reload").is_success
    hub.kill()
    hub.start()
    reloaded = in_file | {"rule": BUILD | {"after": "10m"}}
    assert hub.get("/api/rules")["rules"] == [reloaded, changed]
    assert open_threshold(hub) == 5_400_000

    assert call(hub, "DELETE", path).status_code == 204
    assert open_threshold(hub) == 600_000
    assert call(hub, "DELETE", path).status_code == 404
    for method in ("PUT", "DELETE"):
        answer = call(hub, method, f"/api/rules/{in_file['id']}", json={"rule": BUILD})
        assert (answer.status_code, "settings file" in answer.text) == (409, True)


def test_an_operator_changes_rules_and_the_audit_log_says_who(start_hub, tmp_path):
    hub = start_hub("--token", "admin", *named_tokens(tmp_path, ana="operator", ben="read"))
    added = add(hub, BUILD, headers=bearer("ana-token"))
    path = f"/api/rules/{added['id']}"
    assert call(hub, "GET", "/api/rules", headers=bearer("ben-token")).json()["rules"] == [added]
    assert added["by"] == "ana"
    for method, where in (("POST", "/api/rules"), ("PUT", path), ("DELETE", path)):
        answer = call(hub, method, where, json={"rule": BUILD}, headers=bearer("ben-token"))
        assert answer.status_code == 403
    for method in ("PUT", "DELETE"):
        call(hub, method, path, json={"rule": BUILD}, headers=bearer("ana-token"))
    entries = hub.get("/api/audit", target=added["id"])["entries"]
    actions = ["rule.delete", "rule.change", "rule.add"]
    assert [(entry["by"], entry["action"]) for entry in entries] == [("ana", a) for a in actions]


def test_a_bad_rule_is_refused_in_the_words_of_the_settings_file(hub):
    for rule, words in [
        ({}, "kind: expected one of tool_slow"),
        ({"kind": ["tool_slow"]}, "kind: expected one of"),
        (BUILD | {"aftr": "1m"}, "did you mean after?"),
        (BUILD | {"after": 20}, "after: expected a duration"),
        (BUILD | {"tool": None}, "tool: expected text"),
        (BUILD | {"written": {}}, "unknown key 'written'"),
        (BUILD | {"tool": "x" * 5000}, "over the limit"),
        ({"kind": "spend_exceeded", "cost-usd": -1}, "cost-usd: expected a number"),
        ("tool_slow", "rule"),
    ]:
        for path in ("/api/rules", "/api/rules/try"):
            answer = call(hub, "POST", path, json={"rule": rule})
            assert (answer.status_code, words in answer.json()["error"]) == (400, True), answer.text
    for kind in ("source_lost", "run_quiet"):
        answer = call(hub, "POST", "/api/rules/try", json={"rule": {"kind": kind}, "lastMs": 1000})
        assert (answer.status_code, "cannot be tried" in answer.text) == (400, True)
    assert hub.get("/api/rules") == {"rules": []}


def test_each_kind_takes_the_defaults_and_choices_that_are_listed_for_it(hub):
    kinds = hub.get("/api/rules/kinds")["kinds"]
    assert [kind["kind"] for kind in kinds] == list(KINDS)
    for kind in kinds:
        given = {key["name"]: key["default"] for key in kind["keys"] if key["default"]}
        add(hub, {"kind": kind["kind"], **given})
    keys = {key["name"]: key for key in kinds[list(KINDS).index("llm_stalled")]["keys"]}
    assert keys["first-token-after"]["default"] == "5m"
    assert set(keys["action"]["choices"]) == {"cancel", "cancel_call", "pause", "block"}


def test_trying_a_rule_counts_its_alerts_and_changes_nothing(hub):
    for run, calls in (("few", 1), ("many", 3)):
        pairs = [(tool_start(f"c{n}", run=run), tool_end(f"c{n}", run)) for n in range(calls)]
        hub.send([*(one for pair in pairs for one in pair), event("run_end", run)])
    (many,) = hub.get("/api/runs", runId="many")["runs"]
    budget = {"kind": "budget_exceeded", "tool-calls": 2, "action": "block"}
    tried = call(hub, "POST", "/api/rules/try", json={"rule": budget, "lastMs": 600_000}).json()
    assert tried == {"fired": 1, "runs": [many["id"]], "reallyFired": 0, "runsInPeriod": 2}
    for what in ("rules", "alerts", "blocks"):
        assert hub.get(f"/api/{what}")[what] == []

    # In place of that rule, one with no limit raises nothing.
    wanted = {"rule": {"kind": "budget_exceeded"}, "replaces": add(hub, budget)["id"]}
    answer = call(hub, "POST", "/api/rules/try?progress=true", json=wanted)
    first, *_, last = map(json.loads, answer.iter_lines())
    assert (first, last["fired"]) == ({"progress": 0}, 0)


@pytest.mark.parametrize("query", ["", "?progress=true"])
def test_a_caller_that_hangs_up_stops_the_work(hub, monkeypatch, tmp_path, query):
    # A replay that never ends by itself, and reports progress as a real one does.
    endless = "import time\nwhile True:\n print('{\"progress\":0}', flush=True); time.sleep(0.05)"
    (tmp_path / "sitecustomize.py").write_text(endless)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    body, address = json.dumps({"rule": BUILD}), urlsplit(hub.url)
    head = f"POST /api/rules/try{query} HTTP/1.1\r\nHost: {address.netloc}\r\n"
    with socket.create_connection((address.hostname, address.port)) as caller:
        caller.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        (replay,) = hub.wait_for(replays, 30)
        assert hub.get("/healthz")["status"] == "ok"
    hub.wait_for(lambda: not replay.is_running(), 30)
