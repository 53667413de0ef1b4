"""What one project holds never reaches another's token, by any route."""

import contextlib
import re

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from hub.node.routes.pages import VIEWS
from tests.hubs import ThreadHub
from tests.node.clients import browser
from tests.node.projects.company import As, start_with, token, two_teams
from tests.outputs.notify.receiver import Receiver, failure
from tests.support import event, receive, send_batch, tool_end, tool_start

MARK = "quokka"
PUBLIC = "https://hub.example/live"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """`billing` holds one of everything, each with the mark in it."""
    settings = two_teams(
        billing=f"[[projects.billing.rules]]\nkind = 'tool_slow'\ntool = '{MARK}'\nafter = '1h'"
    )
    settings += token("old", "read") + token("bot", "ingest", "billing")
    with contextlib.ExitStack() as stack:

        def start(*flags):
            return stack.enter_context(ThreadHub(*flags))

        hub = start_with(start, tmp_path_factory.mktemp("company"), settings)
        ana, meta = As(hub, "ana", "billing"), {"agent": MARK, "sessionId": MARK}
        ana.send(
            event("run_start", MARK, meta | {"labels": {"team": MARK}}, controls=["cancel"]),
            tool_start("a", MARK, MARK, args={"q": MARK}),
            tool_end("a", MARK, result=MARK),
            tool_start("b", "open", MARK),
            event(f"unknown_{MARK}", MARK),
            failure(f"{MARK}-failed", error=MARK),
            source=MARK,
        )
        ana.call("POST", f"/api/events?source={MARK}", content=f"{{{MARK}")
        As(hub, None, "billing").call("POST", f"/api/events?source={MARK}-denied", json=[])
        ana.post("/api/silences", {"matchers": {"agent": MARK}, "durationMs": 3_600_000})
        hub.run = ana.get("/api/runs", runId=MARK)["runs"][0]["id"]
        hub.alert = ana.get("/api/alerts")["alerts"][0]["id"]
        yield hub


def every_route(hub):
    schema = As(hub, "root").get("/openapi.json")
    routes = [(method.upper(), path) for path, ops in schema["paths"].items() for method in ops]
    routes += [("WS", path) for path in schema["x-websockets"]]
    routes += [("GET", path) for path in (*VIEWS, "/sign-in")]
    assert len(routes) > 60
    return routes


def fill(hub, path):
    id = hub.alert if path.startswith("/api/alerts") else hub.run
    return re.sub(r"\{\w+\}", "1", path.replace("{id}", id))


def outcome(caller, method, path):
    """The status, and the body or the first frame."""
    if method == "WS":
        try:
            with caller.socket(path) as ws:
                return 101, ws.recv(5)
        except InvalidStatus as refusal:
            return refusal.response.status_code, refusal.response.body.decode()
    with (
        browser(caller.hub.url + caller.prefix, headers=caller.headers) as client,
        client.stream(method, path) as response,
    ):
        is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
        body = next(response.iter_bytes()) if is_stream else response.read()
        return response.status_code, body.decode(errors="replace")


def test_no_route_gives_another_project_s_token_anything(hub):
    found_by_owner = set()
    for method, pattern in every_route(hub):
        path, where = fill(hub, pattern), f"{method} {pattern}"
        hidden = outcome(As(hub, "sam", "billing"), method, path)
        assert hidden == outcome(As(hub, "sam", "nowhere"), method, path), where
        assert hidden[0] == 404 or pattern == "/sign-in", where
        for project in ("billing", "search", None):
            _, body = outcome(As(hub, "sam", project), method, path)
            assert MARK not in body, where
            assert "billing" not in body, where
        if method in ("GET", "WS") and MARK in outcome(As(hub, "ana", "billing"), method, path)[1]:
            found_by_owner.add(pattern)
    # The walk does find the mark where it is allowed to.
    expected = {"/metrics", "/api/sources", "/api/backup", "/ws/live", "/api/runs/{id}"}
    assert found_by_owner > expected
    assert As(hub, "ana", "billing").run_ids() == [MARK, f"{MARK}-failed"]


def test_a_stranger_cannot_tell_which_projects_exist(hub):
    for method, pattern in every_route(hub):
        path = fill(hub, pattern)
        status, body = outcome(As(hub, None, "search"), method, path)
        unnamed = outcome(As(hub, None, "nowhere"), method, path)
        assert (status, body.replace("p/search", "p/nowhere")) == unnamed, pattern


def test_the_backup_of_default_holds_no_other_project(hub):
    assert MARK.encode() not in As(hub, "root").call("GET", "/api/backup").content


def test_an_outsider_s_refusal_is_listed_in_no_project_but_a_stranger_s_is(hub):
    for project in ("billing", None):
        As(hub, "sam", project).call("POST", "/api/events?source=of-search", json=[])
    refused = {
        project: [one["source"] for one in As(hub, "root", project).get("/api/sources")["refused"]]
        for project in ("billing", "default")
    }
    assert f"{MARK}-denied" in refused["billing"]
    assert "of-search" not in refused["billing"]
    assert refused["default"] == []


def test_with_no_prefix_a_token_is_told_its_own_addresses(hub):
    bot = As(hub, "bot")
    for method, path in (("POST", "/api/events"), ("WS", "/ws/ingest")):
        status, body = outcome(bot, method, path)
        assert status == 403
        assert f'{hub.url}/p/billing"' in body
    assert bot.get("/api/whoami")["role"] == "ingest"


def test_each_token_lists_its_own_projects(hub):
    listed = {
        name: As(hub, name).get("/api/projects")["projects"] for name in ("root", "ana", "old")
    }
    assert [each["name"] for each in listed["root"]] == ["default", "billing", "search"]
    assert [each["name"] for each in listed["old"]] == ["default"]
    (billing,) = listed["ana"]
    assert (billing["running"], billing["waiting"], billing["alertsFiring"]) == (1, 0, 1)
    assert As(hub, "old", "billing").call("GET", "/api/runs").status_code == 404


def test_a_project_s_first_page_is_found_without_its_slash(hub):
    with browser(hub.url, headers=As(hub, "ana").headers, follow_redirects=True) as client:
        assert client.get("/p/billing").url == httpx2.URL(f"{hub.url}/p/billing/")
        assert client.get("/p/billing/static/icon.svg").status_code == 200


def test_the_same_names_in_two_projects_are_two_things(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams())
    ana, sam = As(hub, "ana", "billing"), As(hub, "sam", "search")
    start = event("run_start", "boss", {"sessionId": "s"}, controls=["cancel"])
    with ana.socket("/ws/ingest?source=w") as ours, sam.socket("/ws/ingest?source=w") as theirs:
        send_batch(ours, 1, [start, tool_start(run="boss"), tool_end(run="boss", durationMs=5)])
        send_batch(theirs, 1, [event("run_start", "child", {"parentRunId": "boss"})])
        (boss,) = ana.get("/api/runs")["runs"]
        ana.post(f"/api/runs/{boss['id']}/commands", {"action": "cancel"})
        assert receive(ours, "command")["runId"] == "boss"
        assert sam.get("/api/commands/pending", source="w", wait="0s")["commands"] == []
    assert (ana.run_ids(), sam.run_ids()) == (["boss"], ["child"])
    assert sam.get("/api/runs", sessionId="s")["runs"] == []
    assert ana.get("/api/thresholds") != sam.get("/api/thresholds")


@pytest.mark.parametrize(
    ("top", "link"),
    [("", "p/billing/runs/"), (f"public-url = '{PUBLIC}/'", f"{PUBLIC}/p/billing/runs/")],
)
def test_a_webhook_hears_of_its_own_project_with_a_link_into_it(start_hub, tmp_path, top, link):
    with Receiver() as receiver:
        top += f"\nwebhook = '{receiver.url}/top'"
        hub = start_with(start_hub, tmp_path, two_teams(top, f"webhook = '{receiver.url}/billing'"))
        for project in ("search", "billing", "default"):
            As(hub, "root", project).send(failure(project))
        hub.wait_for(lambda: receiver.at("/top") and receiver.at("/billing"))
        hub.stop()
    heard = {request.path: request.json["alert"] for request in receiver.requests}
    assert len(receiver.requests) == 2
    assert (heard["/top"]["runId"], heard["/billing"]["runId"]) == ("default", "billing")
    assert heard["/billing"]["link"].startswith(link)


def test_a_proxy_s_prefix_goes_before_the_project_s(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams(f"public-url = '{PUBLIC}'"))
    ana = As(hub, "ana")
    assert ana.get("/live/p/billing/api/runs") == ana.get("/p/billing/api/runs")
    assert f"{PUBLIC}/p/billing" in ana.call("GET", "/live/api/runs").json()["error"]


def test_a_project_has_its_own_limits_and_the_top_level_s_masks(start_hub, tmp_path):
    own = "max-frame = '2KiB'\nredact-pattern = 'INV-[0-9]+'"
    hub = start_with(start_hub, tmp_path, two_teams("redact-pattern = 'PIN-[0-9]+'", own))
    ana, sam = As(hub, "ana", "billing"), As(hub, "sam", "search")
    for caller, shown in ((ana, []), (sam, ["INV-34"])):
        caller.send(tool_start(args={"q": "PIN-12 INV-34"}))
        assert re.findall("PIN-12|INV-34", caller.call("GET", "/api/live").text) == shown
    large = [tool_start("big", args={"q": "x" * 3000})]
    sam.send(*large)
    assert ana.call("POST", "/api/events", json=large).status_code == 413
    with ana.socket("/ws/ingest") as ws, pytest.raises(ConnectionClosed) as closed:
        send_batch(ws, 1, large)
    assert closed.value.rcvd.code == 1009
