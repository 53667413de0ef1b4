"""Other accounts on the machine get nothing from a hub with no token. Its own gets everything."""

import asyncio
import contextlib
import http.client
import json
import os
import re
import signal
import socket
import struct
import subprocess
from urllib.parse import urlencode, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hub.coding.relay.command import hook_arguments
from hub.node.access import peers, socket_owners
from hub.node.access.socket_owners import Ends, end
from hub.node.app import ENDPOINTS
from hub.node.routes import pages
from tests.node.access import accounts
from tests.node.access.accounts import OWNER, ROOT, STRANGER
from tests.support import PATIENCE, call, event, free_ports, only_run, tool_start

PRIVATE = "the-owners-own-words"
OPEN = {("GET", "/healthz"), ("GET", "/sign-in"), ("POST", "/sign-out")}
OPEN |= {("GET", "/auth/login"), ("GET", "/auth/callback")}
GUARDED = [(e.method, e.path) for e in ENDPOINTS if (e.method, e.path) not in OPEN]
# The address that a peer connects to, and the one that the hub listens on.
ADDRESSES = {"127.0.0.1": "127.0.0.1", "::ffff:127.0.0.1": "127.0.0.1", "::1": "::1"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


@pytest.fixture(scope="module")
def connect(require):
    accounts.require_root()
    require("setpriv")
    with contextlib.ExitStack() as stack:
        yield {
            uid: stack.enter_context(accounts.sockets_of(uid)) for uid in (OWNER, STRANGER, ROOT)
        }


@pytest.fixture(scope="module")
def hubs(connect):
    with contextlib.ExitStack() as stack:
        started = {}
        for host in sorted(set(ADDRESSES.values())):
            folder = stack.enter_context(accounts.open_folder())
            started[host] = hub = stack.enter_context(accounts.owners_hub(folder, "--host", host))
            hub.send([event("turn_start", userPrompt=PRIVATE), tool_start(name=PRIVATE)], "owner")
            hub.run_id, hub.port = only_run(hub)["id"], urlsplit(hub.url).port
            hub.token = (hub.data / "token").read_text()
        yield {address: started[host] for address, host in ADDRESSES.items()}


@pytest.fixture
def hub(hubs):
    return hubs["127.0.0.1"]


@contextlib.contextmanager
def client_on(connected):
    client = http.client.HTTPConnection("localhost")
    # Or it would replace a closed socket with one of the test's own account.
    client.sock, client.auto_open = connected, False
    with contextlib.closing(client):
        yield client


def ask(client, method, path, headers=None, body=None):
    headers = (headers or {}) | (UPGRADE if method == "WS" else {})
    client.request("GET" if method == "WS" else method, path, body, headers)
    return client.getresponse()


def filled(path, hub):
    return re.sub(r"\{.*?\}", hub.run_id, path)


def test_the_routes_that_are_tried_are_those_of_the_schema_and_the_pages(hub):
    schema = hub.get("/openapi.json")
    listed = {(m.upper(), path) for path, methods in schema["paths"].items() for m in methods}
    listed |= {("WS", path) for path in schema["x-websockets"]}
    listed |= {("GET", path) for path in pages.VIEWS}
    assert listed - {(m, path.replace(":path", "")) for m, path in GUARDED} == {("GET", "/healthz")}


CLAIMS = st.fixed_dictionaries(
    {},
    optional={
        "Authorization": st.sampled_from(["Bearer", "Bearer wrong", "Basic cm9vdDo="]),
        "Host": st.sampled_from(["localhost", "127.0.0.1:8700", "hub.example"]),
        "X-Forwarded-For": st.sampled_from(["own connection", "::1", "192.0.2.7"]),
        "X-Forwarded-User": st.just("root"),
    },
)


@pytest.mark.parametrize(("method", "path"), GUARDED)
@settings(max_examples=6)
@given(address=st.sampled_from(list(ADDRESSES)), headers=CLAIMS, kept_alive=st.booleans())
def test_a_stranger_gets_401_and_the_tokens_place(
    hubs, connect, method, path, address, headers, kept_alive
):
    hub = hubs[address]
    with connect[OWNER](address, hub.port) as own:
        if headers.get("X-Forwarded-For") == "own connection":
            headers = headers | {"X-Forwarded-For": f"127.0.0.1:{own.getsockname()[1]}"}
        # A repeated wrong token is answered slowly, so only these routes are sent one.
        if path not in ("/api/backup", "/ws/live"):
            headers = {name: text for name, text in headers.items() if "Bearer" not in text}
        with client_on(connect[STRANGER](address, hub.port)) as client:
            if kept_alive:
                # A request that was let in must not open the connection for the next.
                assert ask(client, "GET", "/api/live", authorized(hub)).read().count(b"runs")
            body = json.dumps(tool_start(run="intruder")) if method in ("POST", "PUT") else None
            answer = ask(client, method, filled(path, hub), headers, body)
            text = answer.read().decode()
    assert answer.status == 401
    assert str(hub.data / "token") in text
    assert PRIVATE not in text
    assert hub.token not in text
    assert only_run(hub)["status"] == "running"


def authorized(hub):
    return {"Authorization": f"Bearer {hub.token}"}


@pytest.mark.parametrize("address", ADDRESSES)
def test_its_own_account_root_and_the_token_are_served_alike(hubs, connect, address):
    hub = hubs[address]
    for method, path in (each for each in GUARDED if each[0] in ("GET", "WS")):
        statuses = set()
        for uid, headers in ((OWNER, {}), (ROOT, {}), (STRANGER, authorized(hub))):
            with client_on(connect[uid](address, hub.port)) as client:
                statuses.add(ask(client, method, filled(path, hub), headers).status)
        assert len(statuses) == 1, path
        assert statuses < {101, 200, 400, 404}, path


def test_a_strangers_own_program_gets_health_and_no_more(hub, require):
    def status(uid, path):
        curl = [require("curl"), "-so/dev/null", "--noproxy", "*", "-w%{http_code}"]
        return accounts.run_as(uid, *curl, hub.url + path).stdout

    assert [status(STRANGER, "/healthz"), status(STRANGER, "/api/backup")] == ["200", "401"]
    assert status(OWNER, "/api/backup") == "200"


def test_a_stranger_signs_in_with_the_token(hub, connect):
    with client_on(connect[STRANGER]("127.0.0.1", hub.port)) as client:
        assert 'name="next" value="history"' in ask(client, "GET", "/history").read().decode()
        form = urlencode({"token": hub.token, "next": "history"})
        answer = ask(client, "POST", "/sign-in", body=form)
        answer.read()
        assert (answer.status, answer.headers["location"]) == (303, "./history")
        cookie = {"Cookie": answer.headers["set-cookie"].partition(";")[0]}
        # So that the page offers to sign out.
        assert b"data-secured" in ask(client, "GET", "/history", cookie).read()
        assert ask(client, "WS", "/ws/live", cookie).status == 101
    with client_on(connect[OWNER]("127.0.0.1", hub.port)) as client:
        assert b"data-secured" not in ask(client, "GET", "/history").read()
    assert hub.token not in hub.log


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("leaving", ["close", "reset"])
def test_a_stranger_that_has_sent_and_left_is_not_root(hubs, connect, address, leaving):
    hub, source = hubs[address], f"left-{leaving}-{len(address)}"
    body = json.dumps(tool_start(run="intruder"))
    head = f"POST /api/events?source={source} HTTP/1.1\r\nHost: localhost\r\n"
    # While the hub is stopped the kernel takes the request, so the peer is gone when it looks.
    os.kill(hub.pid, signal.SIGSTOP)
    try:
        with connect[STRANGER](address, hub.port) as peer:
            peer.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            ends = Ends(end(*peer.getsockname()), end(*peer.getpeername()))
            if leaving == "reset":
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if leaving == "close":
            hub.wait_for(lambda: socket_owners.look_up(ends).uid == ROOT, PATIENCE)
    finally:
        os.kill(hub.pid, signal.SIGCONT)
    hub.wait_for(lambda: source in json.dumps(hub.get("/api/sources")["refused"]), PATIENCE)
    assert only_run(hub)["source"] == "owner"


def test_a_proxy_of_another_account_needs_the_token(hub, require):
    (port,) = free_ports(1)
    with accounts.open_folder() as folder:
        os.chown(folder, STRANGER, STRANGER)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            f"daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch} "
            f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {hub.url}; }} }} }}"
        )
        command = [require("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
        with subprocess.Popen(command, user=STRANGER, group=STRANGER, cwd="/") as nginx:
            try:
                hub.wait_for((folder / "pid").exists, PATIENCE)
                for headers, status in (({}, 401), (authorized(hub), 200), ({}, 401)):
                    with client_on(socket.create_connection(("127.0.0.1", port))) as client:
                        assert ask(client, "GET", "/api/live", headers).status == status
            finally:
                nginx.terminate()


def test_a_stranger_can_read_no_file_of_a_folder_that_it_may_look_into(hub):
    assert {"token", "history.db"} < {path.name for path in hub.data.iterdir()}
    assert accounts.readable_by_stranger(hub.data) == []


def test_a_backup_that_was_restored_with_open_permissions_is_closed(hub):
    with accounts.open_folder() as folder:
        (restored := folder / "history.db").write_bytes(call(hub, "GET", "/api/backup").content)
        os.chown(restored, OWNER, OWNER)
        restored.chmod(0o644)
        assert accounts.readable_by_stranger(folder) == [str(restored)]
        with accounts.owners_hub(folder):
            assert accounts.readable_by_stranger(folder) == []


def test_a_relay_reaches_its_owners_hub_and_keeps_its_files_private(connect):
    with accounts.open_folder() as home, accounts.owners_hub(home / "data") as hub:
        spool = home / "spool"
        hook = hook_arguments(f"{hub.url}/hooks/claude-code", spool)[1:]
        prompt = {"session_id": "s1", "hook_event_name": "UserPromptSubmit", "prompt": PRIVATE}
        command = [*accounts.python_as(OWNER), *hook]
        subprocess.run(command, input=json.dumps(prompt), text=True, umask=0, check=True)
        hub.wait_for(lambda: hub.get("/api/runs", q=PRIVATE)["runs"], PATIENCE)
        assert (spool / "relay.log").exists()
        assert accounts.readable_by_stranger(home) == []


def test_the_demo_serves_only_its_own_account(connect):
    with accounts.open_folder() as scratch:
        command = [*accounts.python_as(OWNER), "-m", "hub", "demo", "--no-browser", "--port", "0"]
        options = {"env": os.environ | {"TMPDIR": str(scratch)}, "umask": 0, "text": True}
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as demo:
            try:
                port = int(re.search(r":(\d+),", demo.stdout.readline())[1])
                assert "simulated" in demo.stdout.readline()
                for uid, status in ((OWNER, 200), (STRANGER, 401)):
                    with client_on(connect[uid]("127.0.0.1", port)) as client:
                        assert ask(client, "GET", "/api/runs").status == status
                assert list(scratch.glob("*/history.db"))
                assert accounts.readable_by_stranger(scratch) == []
            finally:
                demo.terminate()


_PEER = """
import socket, sys
peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
if sys.argv[3] == "finished sending":
    peer.shutdown(socket.SHUT_WR)
elif sys.argv[3] == "closed":
    peer.close()
print(flush=True)
sys.stdin.read()
"""
CHECKS = {
    "sock_diag": peers.best_check,
    "proc": lambda _: peers.Scanner(socket_owners.own_sockets_in_proc).check,
    "psutil": lambda _: peers.Scanner(socket_owners.own_sockets_by_process).check,
}


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("way", CHECKS)
def test_every_way_to_find_the_owner_agrees(connect, way, address):
    cases = [
        (u, state) for u in (ROOT, STRANGER) for state in ("open", "finished sending", "closed")
    ]
    host = ADDRESSES[address]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((host, 0), family=family))
        accepted = []
        for uid, state in cases:
            place = [address, str(listener.getsockname()[1])]
            command = [*accounts.python_as(uid), "-ISc", _PEER, *place, state]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            stack.enter_context(subprocess.Popen(command, **pipes)).stdout.readline()
            accepted.append(stack.enter_context(listener.accept()[0]))

        async def answers():
            return await asyncio.gather(*map(CHECKS[way](listener), accepted))

        assert asyncio.run(answers()) == [True, True, False, False, False, False]


def test_many_connections_share_one_list_of_sockets():
    lists = []

    def list_own():
        lists.append(socket_owners.own_sockets_by_process())
        return lists[-1]

    async def answers(accepted):
        return await asyncio.gather(*map(peers.Scanner(list_own).check, accepted))

    with contextlib.ExitStack() as stack:
        listener, accepted = stack.enter_context(socket.create_server(("127.0.0.1", 0))), []
        for _ in range(200):
            stack.enter_context(socket.create_connection(listener.getsockname()))
            accepted.append(stack.enter_context(listener.accept()[0]))
        assert asyncio.run(answers(accepted)) == [True] * 200
    assert len(lists) <= 2
