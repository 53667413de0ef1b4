"""Commanding runs from Python."""

import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hub.client import CommandConflictError, HubError, Operator
from hub.client._transport.address import Address
from hub.client._transport.http import request
from tests.support import event, free_ports, tool_start


@pytest.fixture
def run(shared_hub):
    source = secrets.token_hex(4)
    start = event("run_start", controls=["cancel", "cancel_call", "pause", "answer"])
    shared_hub.send(
        [start, tool_start("c"), *(event("wait_start", waitId=w) for w in "xyz")], source
    )
    return Operator(shared_hub.url).live(source=source)[0]


def test_each_method_sends_its_command_through_the_first_hub_that_answers(shared_hub, run):
    operator = Operator([f"127.0.0.1:{free_ports(1)[0]}", shared_hub.url])
    operator.approve(run.id, "x")
    operator.deny(run.id, "y", "Too risky")
    operator.answer(run.id, "z", "Kraków")
    operator.cancel_call(run.id, "c")
    for send in (operator.pause, operator.resume, operator.cancel):
        assert send(run.id).state == "pending"
    frames = shared_hub.get("/api/commands/pending", source=run.source)["commands"]
    assert [(f["action"], f["waitId"] or f["toolCallId"], f["text"]) for f in frames] == [
        ("approve", "x", None),
        ("deny", "y", "Too risky"),
        ("answer", "z", "Kraków"),
        ("cancel_call", "c", None),
        *((action, None, None) for action in ("pause", "resume", "cancel")),
    ]
    assert operator.end(run.id).state == "applied"


def test_a_result_is_pending_until_the_agent_gives_one(shared_hub, run):
    operator = Operator(shared_hub.url)
    command = operator.approve(run.id, "x")
    assert operator.result(command, timeout=0.1).state == "pending"
    with pytest.raises(CommandConflictError, match="has already approved this"):
        operator.deny(run.id, "x")
    with pytest.raises(HubError, match="404"):
        operator.cancel("no such run")
    result = event("command_result", commandId=command.id, status="refused", reason="Too late")
    threading.Timer(0.1, shared_hub.send, [[result], run.source]).start()
    settled = operator.result(command, timeout=30)
    assert (settled.state, settled.reason) == ("refused", "Too late")


@contextmanager
def losing_replies(hub, count):
    """The address of a proxy that passes each command on, and loses the first replies."""
    losses = iter(range(count))

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(b"{}")

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = request(Address(hub.url, {}), self.path, {}, body, timeout=30)
            if next(losses, None) is None:
                self.reply(answer)

        def reply(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_command_whose_reply_is_lost_is_sent_again_and_issued_once(shared_hub, run):
    with losing_replies(shared_hub, 1) as url:
        command = Operator(url).approve(run.id, "x")
    assert [c["id"] for c in shared_hub.get(f"/api/runs/{run.id}")["commands"]] == [command.id]


def test_a_command_that_never_gets_a_reply_is_said_to_be_in_doubt(shared_hub, run):
    with (
        losing_replies(shared_hub, 100) as url,
        pytest.raises(HubError, match="may or may not have taken pause"),
    ):
        Operator(url).pause(run.id)
    assert len(shared_hub.get(f"/api/runs/{run.id}")["commands"]) == 1
