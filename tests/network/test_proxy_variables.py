"""A hub that only a proxy can reach, with TLS and without."""

import json
import os
from urllib.parse import urlsplit

import pytest
import trustme

from hub.client import Client, HubError, Operator, Reader
from hub.coding.relay.command import TOKEN_FILE
from hub.coding.relay.sender import PayloadSender
from hub.network.proxies import proxy_for
from hub.testing import Hub
from tests.cli.commands import livehub
from tests.deploy import guide
from tests.network.servers import ForwardProxy, nginx
from tests.outputs.notify.receiver import failure
from tests.support import PATIENCE, event, only_run

TOKEN = "a-long-enough-secret-for-tests"


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def hub():
    with Hub("--token", TOKEN) as started:
        yield started


@pytest.fixture(params=["http", "https"])
def proxy(request, hub, require, tmp_path, monkeypatch):
    scheme, authority = request.param, trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("hub.test").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "s.pem"
    )
    location = guide.location("/hub", hub.url + "/")
    directives = f"ssl_certificate s.pem; ssl_certificate_key s.pem; {location}"
    with (
        nginx(require("nginx"), tmp_path, directives, "ssl" if scheme == "https" else "") as port,
        ForwardProxy(port) as proxy,
    ):
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        proxy.scheme, proxy.hub_url = scheme, f"{scheme}://hub.test/hub"
        yield proxy


async def test_everything_goes_through_the_proxy(hub, proxy, tmp_path):
    url, name = proxy.hub_url, f"by-{proxy.scheme}"
    operator = Operator(url, token=TOKEN)
    with Client(url, token=TOKEN, source=name, control=True) as client, client.run():
        assert client.flush(PATIENCE)
        (run,) = operator.live(source=name)
        pause = operator.pause(run.id)
        assert operator.result(operator.resume(run.id), timeout=PATIENCE).state == "applied"
        assert "before it had paused" in operator.result(pause, timeout=PATIENCE).reason

    (tmp_path / "events.jsonl").write_text(json.dumps(failure(f"failed-{name}")))
    assert livehub(url, "send", tmp_path / "events.jsonl", "--token", TOKEN).code == 0
    assert f"failed-{name}" in livehub(url, "runs", "--json", "--token", TOKEN).out
    alerts = operator.alerts(agent=f"failed-{name}", timeout=PATIENCE)
    assert next(iter(alerts)).kind == "run_failed"
    stream = aiter(operator.alerts(agent=f"failed-{name}", timeout=PATIENCE))
    assert (await anext(stream)).kind == "run_failed"
    await stream.aclose()

    (tmp_path / TOKEN_FILE).write_text(f"Bearer {TOKEN}")
    relay = PayloadSender(f"{url}/hooks/claude-code", tmp_path)
    relay.add({"session_id": name, "hook_event_name": "UserPromptSubmit", "prompt": "Go"}, 1)
    hub.wait_for(lambda: relay.is_empty, PATIENCE)
    assert only_run(hub, sessionId=name)["prompt"] == "Go"
    tunnels = {asked for asked in proxy.asked if asked.startswith("CONNECT")}
    assert tunnels == {f"CONNECT hub.test:{443 if proxy.scheme == 'https' else 80}"}


def test_a_proxy_that_refuses_is_named_and_its_password_is_not(hub, proxy, monkeypatch, caplog):
    monkeypatch.setenv(f"{proxy.scheme.upper()}_PROXY", f"http://me:hunter2@{proxy.address}")
    with Client(proxy.hub_url) as client:
        client.emit("run_end", meta={"runId": "r"})
        hub.wait_for(lambda: f"through the proxy {proxy.address}" in caplog.text, PATIENCE)
    result = livehub(proxy.hub_url, "runs")
    for said in (caplog.text, result.err):
        assert "407" in said
        assert "proxy" in said
        assert "hunter2" not in said


def test_a_loopback_hub_is_reached_directly(hub, monkeypatch, tmp_path):
    with ForwardProxy(urlsplit(hub.url).port) as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        with Client(hub.url, token=TOKEN, source="direct") as client, client.run():
            assert client.flush(PATIENCE)
            assert len(Reader(hub.url, token=TOKEN).live(source="direct")) == 1
        (tmp_path / "e.jsonl").write_text(json.dumps(event("run_end")))
        assert livehub(hub.url, "send", tmp_path / "e.jsonl", "--token", TOKEN).code == 0
    assert proxy.asked == []


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_direct"),
    [
        ("http://hub.test:8700", "", False),
        ("https://hub.test", "", True),
        ("http://hub.test:8700", "other.test, hub.test", True),
        ("http://a.hub.test", ".hub.test", True),
        ("http://github.test", "hub.test", False),
        ("http://hub.test:8700", "hub.test:8700", True),
        ("http://hub.test:8701", "hub.test:8700", False),
        ("http://hub.test", "*", True),
        ("http://192.0.2.7:8700", "x, 192.0.2.0/24", True),
        ("http://198.51.100.7", "192.0.2.0/24", False),
        ("http://[2001:db8::1]:8700", "2001:db8::1", True),
        *((f"http://{host}:8700", "", True) for host in ("127.0.0.2", "[::1]", "0.0.0.0")),
        *((f"http://{host}", "", True) for host in ("LOCALHOST", "hub.localhost")),
    ],
)
def test_which_addresses_go_direct(monkeypatch, url, no_proxy, is_direct):
    monkeypatch.setenv("http_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if is_direct else "http://proxy.test:3128")


@pytest.mark.parametrize("given", ["socks5://me:hunter2@127.0.0.1:1", "http://me:hunter2@:x"])
def test_a_proxy_that_cannot_be_used_is_an_error_that_names_the_variable(monkeypatch, given):
    monkeypatch.setenv("HTTPS_PROXY", given)
    with pytest.raises(HubError, match="HTTPS_PROXY") as refusal:
        Reader("https://hub.test").live()
    assert "hunter2" not in str(refusal.value)
