"""A token is refused for a while. Once it is accepted, all that was sent meanwhile arrives."""

import itertools
import json
import threading

from websockets.sync.server import serve

from hub.client import Client
from hub.coding.relay.command import TOKEN_FILE
from hub.coding.relay.sender import PayloadSender
from tests.cli.commands import running
from tests.integrations.javascript.node import Node, finish
from tests.support import PATIENCE, tool_end, tool_start

ADMIN, TOKEN = "the-administrators-long-token", "the-agents-own-long-token"


def test_no_sender_loses_anything(start_hub, require, tmp_path, caplog):
    settings = tmp_path / "hub.toml"
    settings.write_text("")
    hub = start_hub("--token", ADMIN, "--config", str(settings))

    client = Client(hub.url, token=TOKEN, source="python", exit_timeout=PATIENCE)
    for n in range(5):
        for sent in (tool_start(str(n)), tool_end(str(n))):
            client.emit(sent["type"], sent["payload"], meta=sent["meta"])

    (tmp_path / TOKEN_FILE).write_text(f"Bearer {TOKEN}")
    relay = PayloadSender(f"{hub.url}/hooks/claude-code", tmp_path)
    for n in range(5):
        for name in ("PreToolUse", "PostToolUse"):
            call = {"tool_name": "Read", "tool_use_id": str(n)}
            relay.add({"session_id": "s", "hook_event_name": name, **call}, 1)

    node = Node(require("node"), hub, "node", tmp_path)
    script = """
        for (let n = 0; n < 5; n++) call(`${n}`);
        while (!warnings.length) await hub.flush(200);
        console.log(warnings[0]);
        await hub.flush(120_000);
        report();
    """
    with (
        node.start(script, token=TOKEN) as program,
        running("send", "-", "--source", "pipe", "--url", hub.url, "--token", TOKEN) as send,
    ):
        for n in range(5):
            print(json.dumps(tool_start(str(n))), json.dumps(tool_end(str(n))), file=send.stdin)
        send.stdin.close()
        assert "401" in send.next_line()
        assert b"401" in program.stdout.readline()
        hub.wait_for(lambda: "HTTP 401" in caplog.text and "answered 401" in caplog.text, PATIENCE)
        hub.stop()
        settings.write_text(f'[[tokens]]\nname = "agents"\nrole = "ingest"\ntoken = "{TOKEN}"')
        hub.start()
        assert send.wait(PATIENCE) == 0
        assert finish(program)["dropped"] == 0
    assert client.flush(PATIENCE)
    client.close()
    hub.wait_for(lambda: relay.is_empty, PATIENCE)
    runs = [hub.get(f"/api/runs/{run['id']}") for run in hub.get("/api/runs")["runs"]]
    outcomes = {run["source"]: [call["outcome"] for call in run["calls"]] for run in runs}
    assert outcomes == dict.fromkeys(("python", "claude-code", "node", "pipe"), ["ok"] * 5)


def test_a_client_that_is_closing_outlasts_a_refusal():
    attempts, received = itertools.count(), []

    def refuse_at_first(connection, request):
        return connection.respond(401, "") if next(attempts) < 4 else None

    def take_a_batch(socket):
        socket.send(json.dumps({"type": "hello", "limits": {}}))
        received.append(json.loads(socket.recv()))
        socket.send(json.dumps({"type": "ack", "seq": received[0]["seq"]}))

    with serve(take_a_batch, "127.0.0.1", 0, process_request=refuse_at_first) as server:
        threading.Thread(target=server.serve_forever).start()
        with Client(f"127.0.0.1:{server.socket.getsockname()[1]}", exit_timeout=PATIENCE) as client:
            client.emit("run_end", meta={"runId": "r"})
    assert [event["type"] for event in received[0]["events"]] == ["run_end"]
