"""`livehub serve` as a process: why it will not start, and how it stops."""

import os
import signal
import socket as tcp
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.node.clients import browser
from tests.support import PATIENCE, event, only_run, receive, send_batch, socket, tool_start

UPGRADE = (
    b"GET /ws/live HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@pytest.fixture
def complaint(tmp_path):
    """Runs a hub that must fail with one line, and gives that line."""

    def run(*flags, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HUB_")}
        env = {**inherited, "PORT": "0", "HUB_DATA": str(tmp_path / "data"), **variables}
        command = [sys.executable, "-m", "hub", "serve", *map(str, flags)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stdout) == (1, "")
        (line,) = done.stderr.splitlines()
        return line.removeprefix("livehub: ")

    return run


def test_a_taken_port_given_by_the_platform(complaint):
    with tcp.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert complaint(PORT=str(port)) == (
            f"port {port} on 127.0.0.1 is taken; stop what uses it, or pick another with --port"
        )


def test_a_bad_setting_is_named_with_where_it_came_from(complaint, tmp_path):
    expected = "expected a duration such as 500ms, 2s, 5m or 7d, got 'soon'"
    assert complaint("--lost-after", "soon") == f"--lost-after: {expected}"
    assert complaint(HUB_LOST_AFTER="soon") == f"HUB_LOST_AFTER: {expected}"
    (file := tmp_path / "hub.toml").write_text('lost-after = "soon"')
    assert complaint("--config", file) == f"{file}: lost-after: {expected}"


def test_a_data_folder_that_cannot_be_written(complaint, tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "data"
    assert complaint("--data", folder) == (
        f"cannot write to the data folder {folder} (Not a directory); choose another with --data"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always spell paths in Unicode")
def test_a_path_that_the_locale_cannot_spell(complaint, tmp_path):
    (file := tmp_path / "hub.toml").write_text('data = "données"', encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert complaint("--config", file, **ascii_only).endswith("use a UTF-8 one")


def test_a_flag_beats_a_variable_which_beats_the_file(start_hub, tmp_path):
    (file := tmp_path / "hub.toml").write_text("max-id = 11\nmax-open = 12\nmax-runs = 13")
    env = {
        "HUB_CONFIG": str(file),
        "HUB_MAX_ID": "21",
        "HUB_MAX_OPEN": "22",
        "WEB_CONCURRENCY": "4",
    }
    with socket(start_hub("--max-id", "31", env=env), "/ws/ingest") as ws:
        limits = receive(ws, "hello")["limits"]
    assert (limits["idChars"], limits["openBoundaries"], limits["liveRuns"]) == (31, 22, 13)


def stalled_viewer(hub):
    """A socket that reads nothing after its handshake, with more sent to it than buffers hold."""
    viewer = tcp.socket()
    viewer.setsockopt(tcp.SOL_SOCKET, tcp.SO_RCVBUF, 4096)
    viewer.settimeout(PATIENCE)
    viewer.connect(("127.0.0.1", urlsplit(hub.url).port))
    viewer.sendall(UPGRADE)
    assert viewer.recv(12) == b"HTTP/1.1 101"
    for batch in range(5):
        runs = [f"r{batch}-{n}" for n in range(30)]
        hub.send([event("llm_start", run, {"concurrent": True}) for run in runs], "bulk")
        hub.send([event("token", run, content="x" * 60_000) for run in runs], "bulk")
    return viewer


@pytest.mark.process
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_stops_it_cleanly_whoever_is_connected(hub, stop):
    with (
        stalled_viewer(hub),
        socket(hub, "/ws/ingest?source=w") as producer,
        browser(hub.url) as client,
        client.stream("GET", "/api/alerts/stream") as stream,
    ):
        send_batch(producer, 1, [tool_start()])
        os.kill(hub.pid, stop)
        assert b"heartbeat" in stream.read()
        assert os.waitstatus_to_exitcode(os.waitpid(hub.pid, 0)[1]) == 0
    assert hub.log.count("\n") == 1
    hub.kill()
    hub.start()
    assert only_run(hub, source="w")["status"] == "running"
