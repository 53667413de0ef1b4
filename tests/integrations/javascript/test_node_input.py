"""The Node module sends each message of a conversation once, or over HTTP once in each run."""

import contextlib
import json

import pytest

from tests.integrations.javascript.node import Node, eventually, finish, proxy
from tests.support import call

SCRIPT = """
const said = (n, size = 10) => ({ role: "user", content: `m${n}.` + " x".repeat(size) });
const ask = (runId, messages) =>
  hub.send({
    type: "llm_start",
    payload: { model: "m", input: { system: "Be brief.", messages } },
    meta: { runId, sessionId: "s" },
  });
"""


@pytest.fixture
def hub(start_hub):
    """A hub stores each message once, so another test's copy would hide a lost one."""
    return start_hub()


def inputs(hub, source):
    listed = hub.get("/api/runs", source=source, sort="oldest")["runs"]
    paths = [f"/api/runs/{r['id']}/calls/{n + 1}" for r in listed for n in range(r["llmCalls"])]
    sent = [hub.get(path)["input"] for path in paths]
    assert {each["system"] for each in sent} == {"Be brief."}
    return [[message["content"].partition(".")[0] for message in each["messages"]] for each in sent]


def test_edited_and_long_conversations_read_back_and_a_drop_starts_afresh(require, hub, tmp_path):
    node, bodies = Node(require("node"), hub, "edits", tmp_path), []
    with proxy(hub, lambda body, forward: bodies.append(body) or forward()) as url:
        edits = "[[0], [0, 1, 2], [1, 2, 3, 1], [4, 2, 3], [4, 2, 3, 5, 6, 7, 8, 9, 10]]"
        script = f"{edits}.forEach((talk) => ask('r', talk.map((n) => said(n, 100_000))));"
        node.run(SCRIPT + script, url=url)
    assert inputs(hub, "edits") == [[f"m{n}" for n in talk] for talk in json.loads(edits)]
    wire = b"".join(bodies)
    assert [wire.count(text) for text in (b"Be brief.", *(b"m%d." % n for n in range(11)))] == [
        1
    ] * 12

    (tmp_path / "drop").mkdir()
    script = """
        ask("kept", [said(0)]);
        for (let n = 0; n < 9; n++) hub.send({ type: "x", payload: said(n, 1000), meta: {} });
        ask("kept", [said(0), said(1)]);
    """
    Node(require("node"), hub, "drop", tmp_path / "drop").run(SCRIPT + script, bufferBytes=10_000)
    assert inputs(hub, "drop") == [["m0", "m1"]]


@pytest.mark.parametrize("link", ["socket", "http"])
def test_a_conversation_stays_whole_when_its_first_run_is_deleted(require, hub, tmp_path, link):
    script = """
        hub.send({ type: "run_end", meta: { runId: "connects" } });
        await hub.flush(60_000);
        ask("first", [said(0)]);
        hub.send({ type: "run_end", meta: { runId: "first" } });
        await released();
        ask("second", [said(0), said(1)]);
    """
    no_sockets = proxy(hub, lambda body, forward: forward())
    with (
        no_sockets if link == "http" else contextlib.nullcontext() as url,
        Node(require("node"), hub, "talk", tmp_path).start(SCRIPT + script, url=url) as process,
    ):
        eventually(lambda: call(hub, "DELETE", "/api/runs?runId=first").json()["deleted"])
        finish(process)
    assert inputs(hub, "talk") == [["m0", "m1"]]
