"""One tree, one cost, one budget and one cancel, over services in Python and Node."""

import base64
import json
import re
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from hub.client import Client, Denied, RunCancelled
from hub.client.integration import Invocation
from tests.client.support import PATIENT, ROOT
from tests.hubs import ThreadHub
from tests.integrations.javascript.node import finish
from tests.node.clients import bearer, named_tokens, request
from tests.support import event

ADMIN = bearer("admin-token")
BUDGET = '\n[[rules]]\nkind = "budget_exceeded"\ncost-usd = 5\naction = "cancel"\n'
WORKER = """
import json, sys, time
from hub.client import Client, RunCancelled
hub = Client(sys.argv[1], token="worker-token", source=sys.argv[2], control=True)
try:
    with hub.continue_from(json.loads(sys.argv[3])), hub.run("worker"):
        with hub.model_call("m") as call:
            call.cost_usd = 3
        for _ in range(3000):
            hub.checkpoint()
            time.sleep(0.02)
except RunCancelled:
    print("cancelled")
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    limited = "role = 'ingest'\nsources = 'worker-*'"
    flag, path = named_tokens(tmp_path_factory.mktemp("across"), worker=limited)
    path.write_text(path.read_text() + BUDGET)
    with ThreadHub("--token", "admin-token", flag, path) as hub:
        yield hub


@pytest.fixture
def source():
    return f"worker-{secrets.token_hex(4)}"


@pytest.fixture
def front(hub):
    with Client(hub.url, token="admin-token", agent="front", control=True) as client:
        yield client


@pytest.fixture
def worker(hub, source):
    with Client(hub.url, token="worker-token", source=source, control=True) as client:
        yield client


def runs(hub, source):
    return hub.get("/api/runs", source=source)["runs"][::-1]


def stored(hub, client):
    assert client.flush(PATIENT)
    return runs(hub, client.source)


def post(hub, path, body):
    response = request(hub, "POST", path, json=body, headers=ADMIN)
    assert response.is_success, response.text


def cancel(hub, run):
    post(hub, f"/api/runs/{run['id']}/commands", {"action": "cancel"})


def decoded(headers):
    return json.loads(base64.urlsafe_b64decode(headers["livehub-parent"] + "=="))


def encoded(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return {"livehub-parent": base64.urlsafe_b64encode(data).decode().rstrip("=")}


@contextmanager
def worker_process(hub, source, headers):
    command = [sys.executable, "-c", WORKER, hub.url, source, json.dumps(headers)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("cause", ["operator", "budget"])
def test_a_cancel_or_a_budget_stops_a_child_in_another_process(hub, front, source, cause):
    with pytest.raises(RunCancelled), front.run():
        with front.model_call("m") as call:
            call.cost_usd = 3 if cause == "budget" else 1
        with worker_process(hub, source, front.headers()) as process:
            if cause == "operator":
                hub.wait_for(lambda: stored(hub, front)[0]["totalCostUsd"] == 4, 60)
                cancel(hub, stored(hub, front)[0])
            assert process.communicate(timeout=60)[0] == "cancelled\n"
        hub.wait_for(front.checkpoint, PATIENT)
    (parent,), (child,) = stored(hub, front), runs(hub, source)
    assert (child["parentId"], child["status"]) == (parent["id"], "cancelled")
    assert parent["totalCostUsd"] == (6 if cause == "budget" else 4)


def test_a_job_that_is_taken_after_the_cancel_is_cancelled(hub, front, worker):
    with pytest.raises(RunCancelled), front.run():
        headers = front.headers()
        cancel(hub, stored(hub, front)[0])
        hub.wait_for(front.checkpoint, PATIENT)
    assert stored(hub, front)[0]["status"] == "cancelled"
    with pytest.raises(RunCancelled), worker.continue_from(headers), worker.run():
        hub.wait_for(worker.checkpoint, PATIENT)


def test_every_kind_of_run_joins_a_parent_that_has_completed(hub, front, worker):
    labels = {"team": "café\r\nSet-Cookie: x", "runtime": "front"}
    with front.run(session_id="s✓", labels=labels), front.tool_call("enqueue", id="c1"):
        headers = front.headers()
    (parent,) = stored(hub, front)
    as_from_a_queue = [(b"Livehub-Parent", headers["livehub-parent"].encode())]
    with ThreadPoolExecutor(1) as pool, worker.continue_from(as_from_a_queue):
        assert worker.headers() == headers
        with worker.turn():
            pass
        Invocation(worker, "graph", runtime="graph").run.end()
        with worker.model_call("m") as call:
            call.cost_usd = 0.5
        pool.submit(lambda: worker.run().end()).result()
    assert worker.headers() == {}
    children = stored(hub, worker)
    assert [
        (run["parentId"], run["parentToolCallId"], run["sessionId"], run["labels"]["team"])
        for run in children
    ] == [(parent["id"], "c1", "s✓", labels["team"])] * 4
    assert children[1]["labels"]["runtime"] == "graph"
    assert stored(hub, front)[0]["totalCostUsd"] == 0.5


def test_a_block_by_label_holds_in_the_child_whatever_else_the_labels_hold(
    hub, front, source, caplog
):
    post(hub, "/api/blocks", {"matchers": {"label:tenant": source, "toolName": "refund"}})
    labels = {f"long{n}": "\x01é" * 100 for n in range(60)} | {"tenant": source}
    with front.run(labels=labels):
        headers = front.headers()
    assert re.fullmatch(r"[\w-]{1,6000}", headers["livehub-parent"], re.ASCII)
    assert "longest labels do not fit" in caplog.text
    worker = Client(hub.url, token="worker-token", source=source, control=True)
    with worker, worker.continue_from(headers), worker.run(), pytest.raises(Denied):
        worker.tool_call("refund")


MALFORMED = [
    *(None, 7, "text", {}, [1], {"livehub-parent": None}, {"livehub-parent": "é"}),
    *map(encoded, [b"\xff", b"[" * 4000, [], {"source": "a"}, {"source": "a", "runId": ""}]),
    encoded({"source": "a", "runId": "r" * 2000}),
    encoded({"source": "a", "runId": "\ud800"}),
    encoded({"source": "a", "runId": "r", "labels": {"n": 1}}),
    encoded({"source": "a", "runId": "r", "labels": "text"}),
]


def test_missing_or_malformed_headers_are_ignored(hub, worker):
    with worker.run():
        for headers in MALFORMED:
            with worker.continue_from(headers):
                worker.run().end()
    outer, *inner = stored(hub, worker)
    assert [run["parentId"] for run in inner] == [outer["id"]] * len(MALFORMED)


def test_a_limited_token_joins_only_the_parent_whose_headers_it_has(hub, front, worker):
    with ExitStack() as stack:
        stack.enter_context(front.run())
        given = decoded(front.headers())
        other = stack.enter_context(front.run(parent=None))
        front.headers()
        parent, _ = stored(hub, front)
        with worker.continue_from(encoded(given)), worker.model_call("m") as call:
            call.token("a")
        shown = json.dumps(
            [hub.get(f"/api/runs/{run['id']}/events") for run in [parent, *stored(hub, worker)]]
        )
        assert given["secret"] not in shown
        (digest,) = set(re.findall(r'"(?:secretDigest|parentSecret)": "(\w+)"', shown))
        for wrong in ({"runId": other.id}, {"secret": digest}):
            with worker.continue_from(encoded(given | wrong)):
                worker.run().end()
        assert [run["parentId"] for run in stored(hub, worker)] == [parent["id"], None, None]


def test_children_that_arrive_before_their_parent_are_checked_when_it_comes(hub, worker, source):
    for secret in ("abc", "wrong"):
        with worker.continue_from(encoded({"source": "late", "runId": source, "secret": secret})):
            worker.run().end()
    assert [run["parentId"] for run in stored(hub, worker)] == [None, None]
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    post(hub, "/api/events?source=late", [event("run_start", source, secretDigest=digest)])
    (parent,) = runs(hub, "late")
    assert [run["parentId"] for run in stored(hub, worker)] == [parent["id"], None]


def test_node_continues_a_python_run_and_stops_with_it(hub, front, node, source):
    post(hub, "/api/blocks", {"matchers": {"label:tenant": source, "toolName": "refund"}})
    script = """
        let denied;
        const given = new Headers(GIVEN);
        const stopped = await hub.continueFrom(given, () => hub.run({}, async (run) => {
          denied = await run.tool("refund", {}, () => false).catch(() => true);
          const alive = setInterval(() => {}, 1000);
          run.send("run_start", { name: "ready", held: false });
          await once(run.signal, "abort");
          clearInterval(alive);
          return true;
        }));
        const ignored = BAD.map((headers) => hub.continueFrom(headers, hub.headers));
        report({ denied, stopped, ignored });
    """.replace("BAD", json.dumps(MALFORMED))
    with front.run(session_id="s✓", labels={"tenant": source}):
        script = script.replace("GIVEN", json.dumps(front.headers()))
        (parent,) = stored(hub, front)
        with node.start(script, token="worker-token", control=True) as process:
            hub.wait_for(lambda: any(run["name"] for run in runs(hub, source)), 60)
            cancel(hub, parent)
            said = finish(process)
    assert (said["denied"], said["stopped"]) == (True, True)
    assert said["ignored"] == [{}] * len(MALFORMED)
    (child,) = runs(hub, source)
    assert (child["parentId"], child["status"]) == (parent["id"], "cancelled")
    assert child["sessionId"] == "s✓"


def test_python_continues_a_node_run(hub, node, source):
    script = """
        const long = Array.from({ length: 60 }, (_, n) => [`long${n}`, "é".repeat(200)]);
        const options = { sessionId: "s✓", labels: { ...Object.fromEntries(long), user: 7 } };
        const headers = await hub.run(options, (run) =>
          run.tool("enqueue", {}, hub.headers, { toolCallId: "c1" }));
        report({ headers });
    """
    said = node.run(script, token="admin-token", source="node-front")
    assert "longest labels do not fit" in said["warnings"][0]
    assert decoded(said["headers"])["labels"]["user"] == "7"
    with Client(hub.url, token="worker-token", source=source) as worker:
        with worker.continue_from(said["headers"]):
            worker.run().end()
        (child,), (parent,) = stored(hub, worker), runs(hub, "node-front")
    assert (child["parentId"], child["parentToolCallId"]) == (parent["id"], "c1")
    assert child["sessionId"] == "s✓"
