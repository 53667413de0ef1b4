"""Reading the settings file again, while the hub runs."""

import os
import pty
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from tests.cli.commands import clean_environment, livehub
from tests.node.clients import browser
from tests.node.projects.company import As, reload, secret, start_with, token, two_teams
from tests.outputs.notify.receiver import Receiver, failure
from tests.support import PATIENCE, event, receive, send_batch, tool_start

BOT = token("bot", "ingest", "billing")


def rule(kind, rest):
    return f"[[projects.billing.rules]]\nkind = '{kind}'\n{rest}\n"


def firing(caller):
    return sorted(alert["kind"] for alert in caller.get("/api/live")["alerts"])


def close_code(ws):
    with pytest.raises(ConnectionClosed) as closed:
        receive(ws, "nothing")
    return closed.value.rcvd.code


def test_new_rules_and_prices_apply_and_nothing_open_is_lost(start_hub, tmp_path):
    def spend(**cost):
        usage = {"input": 1_000_000, "output": 0}
        return [event("llm_start", model="house"), event("llm_end", usage=usage, **cost)]

    hub = start_with(
        start_hub, tmp_path, two_teams(billing=rule("spend_exceeded", "cost-usd = 100")) + BOT
    )
    ana = As(hub, "ana", "billing")
    with As(hub, "bot", "billing").socket("/ws/ingest") as ws:
        send_batch(ws, 1, [tool_start(name="build"), *spend(costUsd=3)])
        prices = "[prices.house]\ninput = 3\noutput = 3"
        rules = rule("spend_exceeded", "cost-usd = 5") + rule("tool_slow", "after = '1ms'")
        # The producer's token gains a project, which is no reason to drop it.
        answer = reload(hub, two_teams(prices, rules) + token("bot", "ingest", "billing", "search"))
        assert answer.json() == {"projects": ["default", "billing", "search"], "needsRestart": []}
        assert hub.wait_for(lambda: firing(ana)) == ["tool_slow"]
        send_batch(ws, 2, spend())
        assert firing(ana) == ["spend_exceeded", "tool_slow"]
    (entry,) = ana.get("/api/audit")["entries"]
    assert (entry["by"], entry["action"]) == ("root", "reload")


def test_targets_come_and_go_and_one_that_stays_is_not_disturbed(start_hub, tmp_path):
    def answer(request):
        return None if request.path == "/hangs" else 204

    with Receiver(answer) as receiver:

        def hooks(*paths):
            return two_teams(billing=f"webhook = {[receiver.url + path for path in paths]}")

        hub = start_with(start_hub, tmp_path, hooks("/hangs", "/old"))
        ana = As(hub, "ana", "billing")
        ana.send(failure("first"))
        hub.wait_for(lambda: receiver.at("/hangs") and receiver.at("/old"))
        assert reload(hub, hooks("/hangs", "/new")).status_code == 200
        ana.send(failure("second", error="another cause"))
        # A new target starts with what is firing.
        hub.wait_for(lambda: len(receiver.at("/new")) == 2)
        hub.stop()
    heard = [(request.path, request.json["alert"]["runId"]) for request in receiver.requests]
    assert ("/old", "second") not in heard
    assert heard.count(("/hangs", "first")) == 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("[projects.new", "not valid TOML"),
        ("[projects.new]\nretian = '1d'", "did you mean retain?"),
        (token("lost", "read", "biling"), "there is no [projects.biling]"),
        ("[projects.new]\nnotify = 'nosuchservice://x'", "projects: new: apprise cannot use"),
    ],
)
def test_a_bad_file_changes_nothing(start_hub, tmp_path, fault, reason):
    hub = start_with(start_hub, tmp_path, two_teams() + BOT)
    answer = reload(hub, two_teams() + token("eve", "read") + fault)
    assert answer.status_code == 400
    assert reason in answer.json()["error"]
    As(hub, "bot", "billing").send(tool_start())
    assert As(hub, "eve").call("GET", "/api/runs").status_code == 401
    assert sorted(path.name for path in (hub.data / "projects").iterdir()) == ["billing", "search"]


def test_what_needs_a_restart_says_so_each_time_and_keeps_its_value(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams())
    changed = two_teams("public-url = 'https://x.example'\nmax-runs = 5", "max-frame = '1KiB'")
    for _ in range(2):
        needed = reload(hub, changed).json()["needsRestart"]
        assert needed == ["public-url", "max-runs", "projects.billing.max-frame"]
    As(hub, "ana", "billing").send(tool_start(args={"q": "x" * 2000}))


def test_a_new_project_promises_no_larger_frame_than_the_server_takes(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams("max-frame = '1MiB'"))
    answer = reload(hub, two_teams("max-frame = '2MiB'") + "[projects.new]")
    assert answer.json()["needsRestart"] == ["max-frame"]
    with As(hub, "root", "new").socket("/ws/ingest") as ws:
        assert receive(ws, "hello")["limits"]["frameBytes"] == 2**20


def test_blocks_rules_and_incidents_outlast_their_project_s_absence(start_hub, tmp_path):
    settings = two_teams(billing=rule("spend_exceeded", "cost-usd = 5\naction = 'block'"))
    hub = start_with(start_hub, tmp_path, settings)
    ana, sam = As(hub, "ana", "billing"), As(hub, "sam", "search")
    ana.post("/api/blocks", {"matchers": {"toolName": "refund"}})
    ana.post("/api/rules", {"rule": {"kind": "tool_slow", "after": "20m"}})
    ana.send(event("llm_start", model="house"), event("llm_end", costUsd=6))

    def held(caller):
        lists = ("blocks", "rules", "incidents")
        return [[each["id"] for each in caller.get(f"/api/{name}")[name]] for name in lists]

    before = held(ana)
    assert list(map(len, before)) == [2, 2, 1]
    assert reload(hub, token("root", "admin")).json()["projects"] == ["default"]
    reload(hub, settings)
    assert (held(ana), held(sam)) == (before, [[], [], []])
    # A block that a rule made ends with that rule.
    reload(hub, two_teams())
    assert [block["by"] for block in ana.get("/api/blocks")["blocks"]] == ["ana"]


@pytest.mark.parametrize(
    "after",
    ["", token("bot", "admin", "search"), token("bot", "ingest", "billing", more="sources = 'b'")],
)
def test_all_that_a_withdrawn_token_holds_open_is_closed(start_hub, tmp_path, after):
    hub = start_with(start_hub, tmp_path, two_teams() + token("bot", "admin", "billing"))
    bot, ana = As(hub, "bot", "billing"), As(hub, "ana", "billing")
    with (
        ThreadPoolExecutor() as pool,
        browser(hub.url, headers=bot.headers) as client,
        bot.socket("/ws/ingest?source=a") as producer,
        bot.socket("/ws/live") as viewer,
        ana.socket("/ws/alerts") as staying,
        client.stream("GET", "/p/billing/api/alerts/stream") as stream,
    ):
        poll = pool.submit(bot.call, "GET", "/api/commands/pending?source=a&wait=25s")
        ana.send(tool_start())
        assert reload(hub, two_teams() + after).status_code == 200
        assert (close_code(producer), close_code(viewer)) == (1008, 1008)
        assert poll.result().status_code in (401, 403, 404)
        ana.send(failure("after"))
        assert receive(staying, "alert")["alert"]["runId"] == "after"
        assert b'"runId":"after"' not in stream.read()


def test_a_project_that_leaves_stops_and_keeps_its_data(start_hub, tmp_path):
    root = token("root", "admin")
    hub = start_with(start_hub, tmp_path, root)
    billing = As(hub, "root", "billing")
    reload(hub, root + "[projects.billing]")
    with billing.socket("/ws/ingest") as ws:
        send_batch(ws, 1, [tool_start(run="kept")])
        assert reload(hub, root).json()["projects"] == ["default"]
        assert close_code(ws) == 1008
    assert billing.call("GET", "/api/runs").status_code == 404
    # Its files are closed, and its folder is free.
    assert not list((hub.data / "projects" / "billing").glob("*-wal"))
    reload(hub, root + "[projects.billing]")
    assert billing.run_ids() == ["kept"]


def test_the_first_token_closes_the_hub_and_removing_the_last_does_not_open_it(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, "")
    owner = As(hub, None)
    with owner.socket("/ws/live") as ws:
        hub.config.write_text(token("root", "admin"))
        owner.post("/api/reload")
        assert close_code(ws) == 1008
    assert reload(hub, "").status_code == 200
    for caller in (owner, As(hub, "root")):
        assert caller.call("GET", "/api/runs").status_code == 401
    owner.headers = {"Authorization": f"Bearer {(hub.data / 'token').read_text()}"}
    assert owner.run_ids() == []


def test_only_an_admin_of_every_project_reloads(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams() + token("top", "admin", "default"))
    for caller in (As(hub, "ana"), As(hub, "ana", "billing"), As(hub, "top")):
        assert caller.call("POST", "/api/reload").status_code == 403
    assert As(hub, "root", "billing").call("POST", "/api/reload").status_code == 200


def test_a_hub_with_no_file_says_so(hub):
    assert "--config" in As(hub, None).call("POST", "/api/reload").json()["error"]


def test_the_commands_reload_and_list_projects(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams())
    hub.config.write_text(two_teams("retain = '1d'") + "[projects.new]")
    said = livehub(hub.url, "reload", "--token", secret("root")).out
    assert "only at a restart: retain." in said
    As(hub, "root", "new").send(tool_start())
    rows = livehub(hub.url, "projects", "--token", secret("root")).out.splitlines()
    assert ["new", "admin", "1", "0", "0", "-"] in [row.split() for row in rows]


@pytest.mark.process
def test_sighup_reloads_and_every_project_outlives_a_kill(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, "")
    hub.config.write_text("[projects")
    os.kill(hub.pid, signal.SIGHUP)
    hub.wait_for(lambda: "The settings stay as they were" in hub.log)
    hub.config.write_text("[projects.billing]")
    os.kill(hub.pid, signal.SIGHUP)
    hub.wait_for(lambda: "reloaded, by SIGHUP" in hub.log)
    billing = As(hub, None, "billing")
    billing.send(failure("kept"))
    hub.wait_for(lambda: "[billing] Alert" in hub.log)
    hub.kill()
    hub.start()
    assert (billing.run_ids(), As(hub, None).run_ids()) == (["kept"], [])


def test_a_hub_still_stops_when_its_terminal_closes(tmp_path):
    window, terminal = pty.openpty()
    command = [sys.executable, "-m", "hub", "serve", "--port", "0", "--data", tmp_path]
    options = {"stdin": terminal, "stdout": subprocess.PIPE, "env": clean_environment()}
    with subprocess.Popen(command, **options) as process:
        try:
            assert process.stdout.readline().startswith(b"Livehub is at")
            os.close(terminal)
            os.close(window)
            process.send_signal(signal.SIGHUP)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
