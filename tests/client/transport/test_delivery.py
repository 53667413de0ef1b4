import gc
import json
import logging
import os
import signal
import ssl
import subprocess
import threading

import pytest
from websockets.sync.server import serve

from hub.client import Client, HubError, Reader
from hub.client._transport import sender as _sender
from hub.client._transport import socket as _socket
from tests.client.support import PATIENT, View, calls
from tests.support import free_ports


def work(client, numbers):
    for n in numbers:
        with client.tool_call("step", n) as call:
            call.result = n


def results(view):
    return [call["result"] for call in calls(view.run(), "tool")]


@pytest.mark.process
def test_history_is_complete_after_the_hub_is_killed_mid_run(hub):
    with Client(hub.url) as client:
        with client.run():
            work(client, range(100))
            assert client.flush(PATIENT)
            work(client, range(100, 200))
            hub.kill()
            work(client, range(200, 300))
            assert not client.flush(0.05)
            hub.start()
            work(client, range(300, 400))
        view = View(hub, client)
        assert results(view) == list(range(400))
        view.assert_settled()


@pytest.mark.process
def test_a_frozen_hub_gets_what_it_missed_once(hub, monkeypatch, caplog):
    monkeypatch.setattr(_sender, "SILENCE_TIMEOUT", 0.3)
    with Client(hub.url) as client:
        with client.run():
            assert client.flush(PATIENT)
            os.kill(hub.pid, signal.SIGSTOP)
            try:
                work(client, range(200))
                hub.wait_for(lambda: "acknowledges nothing" in caplog.text, timeout=PATIENT)
            finally:
                os.kill(hub.pid, signal.SIGCONT)
        assert results(View(hub, client)) == list(range(200))


def test_tokens_are_dropped_first_and_the_hub_is_told(start_hub):
    hub = start_hub("--port", *free_ports(1))
    hub.stop()
    with Client(hub.url, buffer_bytes=64 * 1024) as client:
        with client.run():
            work(client, range(10))
            with client.model_call() as call:
                for _ in range(5000):
                    call.token("ab")
        hub.start()
        view = View(hub, client)
        assert results(view) == list(range(10))
        (model,) = calls(view.run(), "llm")
        assert model["content"] == "ab" * 5000
        assert view.status()["dropped"] == client.dropped == 5000 - model["tokens"] > 4000


def test_it_fails_over_past_absent_and_stalled_hubs(
    shared_hub, absent_url, stalled_url, monkeypatch
):
    monkeypatch.setattr(_sender, "SILENCE_TIMEOUT", 0.3)
    monkeypatch.setenv("HUB_URL", f"{absent_url}, {stalled_url},{shared_hub.ws_url}/")
    with Client() as client:
        work(client, [1])
        assert results(View(shared_hub, client)) == [1]


@pytest.mark.process
def test_an_idle_client_leaves_a_frozen_hub_for_the_next(hub, shared_hub, monkeypatch):
    monkeypatch.setattr(_socket, "PING_AFTER", 0.1)
    monkeypatch.setattr(_sender, "SILENCE_TIMEOUT", 1.0)

    def arrived():
        sources = shared_hub.get("/api/sources")["sources"]
        return any(each["name"] == client.source and each["connected"] for each in sources)

    with Client([hub.url, shared_hub.url]) as client:
        work(client, [1])
        assert client.flush(PATIENT)
        os.kill(hub.pid, signal.SIGSTOP)
        try:
            assert shared_hub.wait_for(arrived, timeout=PATIENT)
        finally:
            os.kill(hub.pid, signal.SIGCONT)


def test_tokens_of_access(start_hub, monkeypatch, caplog):
    secret = "a-long-enough-secret-for-tests"
    hub = start_hub("--token", secret)
    caplog.set_level(logging.DEBUG)
    with Client(hub.url, token="wrong", exit_timeout=0) as client:
        work(client, [1])
        hub.wait_for(lambda: "HTTP 401" in caplog.text, timeout=PATIENT)
    assert "set HUB_TOKEN" in caplog.text
    with pytest.raises(HubError, match="401"):
        Reader(hub.url, token="wrong").live()
    with pytest.raises(HubError, match=r"40[13]"):
        next(iter(Reader(hub.url, token="wrong").alerts(timeout=PATIENT)))

    monkeypatch.setenv("HUB_TOKEN", f"{secret}\n")
    with Client(hub.url) as client, client.run("allowed"):
        assert client.flush(PATIENT)
        assert [run.agent for run in Reader(hub.url).live()] == ["allowed"]
    assert secret not in caplog.text


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://127.0.0.1:port", ",", "http://"])
def test_a_bad_address_is_logged_and_the_agent_goes_on(url, caplog):
    with Client(url) as client:
        assert client.tool(len)("abc") == 3
        assert not client.flush()
    assert "expected one such as" in caplog.text
    with pytest.raises(ValueError, match="expected one such as"):
        Reader(url)


def test_a_forgotten_client_sends_its_events_and_ends_its_thread(shared_hub):
    client = Client(shared_hub.url, exit_timeout=PATIENT)
    work(client, [1])
    source, thread = client.source, client._emitter.sender._thread
    del client
    gc.collect()
    thread.join(PATIENT)
    assert not thread.is_alive()
    assert len(shared_hub.get("/api/runs", source=source)["runs"]) == 1


def test_a_clean_close_completes_idle_runs_at_once(shared_hub):
    with Client(shared_hub.url, exit_timeout=PATIENT) as client:
        client.run()

    def completed():
        return shared_hub.get("/api/runs", source=client.source, status="completed")["runs"]

    # Less than the 30 s after which a dropped connection would have the same effect.
    assert shared_hub.wait_for(completed, timeout=20)


def test_tls_needs_a_trusted_certificate(require, tmp_path, monkeypatch, caplog):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options += " -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    received = []

    def acknowledge(socket):
        socket.send(json.dumps({"type": "hello", "limits": {}}))
        for batch in map(json.loads, socket):
            received.extend(batch["events"])
            socket.send(json.dumps({"type": "ack", "seq": batch["seq"]}))

    with serve(acknowledge, "127.0.0.1", 0, ssl=context) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.socket.getsockname()[1]}"
        with Client(url, exit_timeout=PATIENT) as doubting:
            doubting.run()
        assert (received, "CERTIFICATE_VERIFY_FAILED" in caplog.text) == ([], True)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with Client(url) as trusting:
            trusting.tool_call("large", "x" * 200_000).end()
            assert trusting.flush(PATIENT)
    assert received[1]["payload"]["args"] == "x" * 200_000
