"""The Node module sends each message of a conversation once."""

import json

import pytest

from tests.integrations.node import Node, proxy

SCRIPT = """
const said = (n, size = 10) => ({ role: "user", content: `m${n}.` + " x".repeat(size) });
const ask = (runId, messages) =>
  hub.send({
    type: "llm_start",
    payload: { model: "m", input: { system: "Be brief.", messages } },
    meta: { runId, sessionId: "s" },
  });
"""


def inputs(hub, source):
    listed = hub.get("/api/runs", source=source, sort="oldest")["runs"]
    sent = [hub.get(f"/api/runs/{run['id']}/calls/1")["input"] for run in listed]
    assert {each["system"] for each in sent} == {"Be brief."}
    return [[message["content"].partition(".")[0] for message in each["messages"]] for each in sent]


@pytest.mark.slow
def test_edited_and_long_conversations_read_back_and_a_drop_starts_afresh(require, hub, tmp_path):
    node, bodies = Node(require("node"), hub, "edits", tmp_path), []
    with proxy(hub, lambda body, forward: bodies.append(body) or forward()) as url:
        edits = "[[0], [0, 1, 2], [1, 2, 3, 1], [4, 2, 3], [4, 2, 3, 5, 6, 7, 8, 9, 10]]"
        script = f"{edits}.forEach((talk, i) => ask(`r${{i}}`, talk.map((n) => said(n, 100_000))));"
        node.run(SCRIPT + script, url=url)
    assert inputs(hub, "edits") == [[f"m{n}" for n in talk] for talk in json.loads(edits)]
    wire = b"".join(bodies)
    assert [wire.count(text) for text in (b"Be brief.", *(b"m%d." % n for n in range(11)))] == [
        1
    ] * 12

    (tmp_path / "drop").mkdir()
    script = """
        ask("dropped", [said(0)]);
        for (let n = 0; n < 9; n++) hub.send({ type: "x", payload: said(n, 1000), meta: {} });
        ask("kept", [said(0), said(1)]);
    """
    Node(require("node"), hub, "drop", tmp_path / "drop").run(SCRIPT + script, bufferBytes=10_000)
    assert inputs(hub, "drop") == [["m0", "m1"]]
