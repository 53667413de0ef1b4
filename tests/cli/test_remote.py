import socket
import threading
from base64 import b64encode

import pytest
from websockets.sync.server import serve

from hub.cli.remote import Remote
from hub.client import Client, HubError, Reader
from hub.demo.receiver import webhook_receiver
from hub.testing import Hub
from hub.wire.base import InvalidInputError
from tests.cli.commands import livehub
from tests.support import DATA, PATIENCE

COMMANDS = [
    ["runs"],
    ["show", "r"],
    ["delete", "r"],
    ["stats"],
    ["top"],
    ["alerts"],
    ["alerts", "--follow"],
    ["alerts", "test"],
    ["silence"],
    ["silence", "add", "--tool", "t"],
    ["timing", "export", "a"],
    ["export", "jsonl"],
    ["send", DATA / "inputs" / "slow-clock.jsonl"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_an_unreachable_hub_is_one_sentence(command):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}"
        result = livehub(url, *command)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert f"Cannot reach a hub at {url}" in result.err


def test_of_several_addresses_the_first_healthy_one_is_used(hub):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        absent = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}"
        assert livehub(f"{absent}, {hub.url}", *COMMANDS[-1]).code == 0
        assert len(livehub(f"{absent},{hub.url},", "runs", "--json").json) == 1
        assert f"Cannot reach a hub at {absent} " in livehub(f"{absent},{absent}/b", "runs").err


def test_a_server_that_is_no_hub_is_named_as_such():
    with webhook_receiver() as url:
        for command in (["runs"], ["alerts", "test"]):
            result = livehub(url, *command)
            assert result.code == 1
            assert "as a hub would" in result.err


def test_a_token_is_asked_for_and_used(start_hub):
    hub = start_hub("--token", "a-long-enough-secret")
    for command in COMMANDS:
        result = livehub(hub.url, *command)
        assert result.code == 1
        assert "--token or HUB_TOKEN" in result.err
    assert livehub(hub.url, "runs", "--token", "a-long-enough-secret").out == "No runs yet.\n"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("localhost:1", "http://localhost:1"),
        (" https://example.org/hub/ ", "https://example.org/hub"),
        ("ws://[::1]:1/#/runs", "http://[::1]:1"),
    ],
)
def test_addresses_are_read_as_people_write_them(given, meant):
    assert Remote(url=given).base_url == meant


@pytest.mark.parametrize(
    "url", ["", ",", "ftp://example.org", "http://example.org:port", "http://[::1"]
)
def test_a_bad_address_names_the_option(url):
    with pytest.raises(InvalidInputError, match="--url"):
        _ = Remote(url=url).base_url


@pytest.mark.parametrize("form", ["http://me:secret@{}", "{}/?agent=x#/runs", "ws://me@{}?a=1"])
def test_the_client_and_the_commands_take_the_same_addresses(hub, form, monkeypatch):
    url = form.format(hub.url.removeprefix("http://"))
    monkeypatch.setenv("HUB_URL", url)
    with Client(token="") as client, client.run("planner"), client.tool_call("t", slow_after=0.01):
        assert next(iter(Reader(token="").alerts(timeout=PATIENCE))).agent == "planner"
        assert [run.agent for run in Reader(token="").live()] == ["planner"]
        assert [run["agent"] for run in livehub(url, "runs", "--json").json["runs"]] == ["planner"]
    assert livehub(url, *COMMANDS[-1]).code == 0


def test_credentials_are_sent_once_and_never_shown(caplog):
    sent = []

    def refuse(socket, request):
        sent.append(request.headers.get_all("Authorization"))
        return socket.respond(403, "No")

    with serve(None, "127.0.0.1", 0, process_request=refuse) as proxy:
        thread = threading.Thread(target=proxy.serve_forever)
        thread.start()
        url = f"http://me:se%40cret@127.0.0.1:{proxy.socket.getsockname()[1]}"
        shown = [livehub(url, "runs").err, livehub(url, *COMMANDS[-1]).err]
        with Client(url, token="", exit_timeout=0) as client:
            client.run()
            Hub.wait_for(lambda: "HTTP 403" in caplog.text, PATIENCE)
        with pytest.raises(HubError) as refusal:
            Reader(url, token="").live()
    thread.join()
    assert len(sent) >= 4
    assert all(each == [f"Basic {b64encode(b'me:se@cret').decode()}"] for each in sent)
    for text in (*shown, str(refusal.value), caplog.text):
        assert "HTTP 403" in text
        assert "cret" not in text
    assert "cret" not in livehub("ftp://me:secret@127.0.0.1", "runs").err


def answering(server, *answers):
    """Gives each answer on a connection of its own, and hangs up without warning."""
    for answer in answers:
        connection, _ = server.accept()
        with connection:
            connection.recv(65536)
            connection.sendall(answer)


def test_a_backup_that_is_cut_short_leaves_no_file(tmp_path):
    cut = b"HTTP/1.1 200 OK\r\nContent-Length: 5000\r\n\r\nSQLite format 3\0"
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answering, args=[server, cut], daemon=True).start()
        result = livehub(f"127.0.0.1:{server.getsockname()[1]}", "backup", tmp_path / "copy.db")
    assert (result.code, list(tmp_path.iterdir())) == (1, [])


def test_a_connection_that_closed_while_idle_is_replaced():
    with socket.create_server(("127.0.0.1", 0)) as server:
        remote = Remote(url=f"127.0.0.1:{server.getsockname()[1]}")
        for number in (1, 2):
            answer = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % number
            thread = threading.Thread(target=answering, args=[server, answer], daemon=True)
            thread.start()
            assert remote.get("/", int) == number
            thread.join()
