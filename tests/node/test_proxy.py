"""Behind a real nginx, under /hub/, with the prefix stripped and not."""

import json
import re
import socket as tcp
import time
from types import SimpleNamespace

import pytest

from hub.testing import Hub
from tests.deploy import guide
from tests.node.clients import SECURED, TOKENS, bearer, browser, cookie_of, status_of
from tests.support import receive, send_batch, socket, tool_start

IDLE_SECONDS = 3


@pytest.fixture(scope="module", params=["stripped", "kept"])
def proxy(request, require, tmp_path_factory):
    nginx, folder = require("nginx"), tmp_path_factory.mktemp("nginx")
    with tcp.socket() as reserved:
        # Bound but not listening, so that only nginx can take the port meanwhile.
        reserved.setsockopt(tcp.SOL_SOCKET, tcp.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        url = f"http://127.0.0.1:{port}/hub"
        stripped = request.param == "stripped"
        told = () if stripped else ("--public-url", url)
        with Hub(*SECURED, *told, "--ping-interval", "200ms") as hub:
            location = guide.location("/hub", hub.url + "/" * stripped)
            listening = f"listen 127.0.0.1:{port}; proxy_read_timeout {IDLE_SECONDS}s;"
            with guide.running_nginx(nginx, folder, port, f"server {{ {listening} {location} }}"):
                yield SimpleNamespace(url=url, ws_url=url.replace("http", "ws"), hub=hub)


@pytest.fixture
def as_browser(proxy):
    origin = {"Origin": proxy.url.removesuffix("/hub")}
    with browser(proxy.url) as client:
        return origin | cookie_of(client.post("sign-in", data={"token": TOKENS["admin"]}))


def test_signing_in_stays_under_the_prefix_and_every_link_of_a_page_works(proxy):
    origin = {"Origin": proxy.url.removesuffix("/hub")}
    with browser(proxy.url, follow_redirects=True, headers=origin) as client:
        form = client.get("runs/a-1")
        assert str(form.url) == f"{proxy.url}/sign-in?next=runs%2Fa-1"
        page = client.post("sign-in", data={"token": TOKENS["read"], "next": "runs/a-1"})
        assert str(page.url) == f"{proxy.url}/runs/a-1"
        assert [cookie.path for cookie in client.cookies.jar] == ["/hub"]
        base, *links = re.findall(r'(?:href|src)="(.*?)"', page.text)
        root = page.url.join(base)
        assert str(root) == f"{proxy.url}/"
        assert "static/app.js" in links
        assert {client.get(root.join(link)).status_code for link in [*links, "api/live"]} == {200}
        assert str(client.get(proxy.url).url) == f"{proxy.url}/"
        assert str(client.post("sign-out").url) == f"{proxy.url}/sign-in"
        assert client.get("api/live").status_code == 401


def test_another_site_is_still_kept_out(proxy, as_browser):
    foreign = as_browser | {"Origin": "https://other.example"}
    assert status_of(proxy, "WS", "/ws/live", foreign) == 403


def test_sockets_and_streams_outlast_the_proxy_s_idle_time_out(proxy, as_browser):
    with (
        socket(proxy, "/ws/ingest", additional_headers=bearer("ingest"), ping_interval=None) as ws,
        socket(proxy, "/ws/live", additional_headers=as_browser, ping_interval=None) as viewer,
        socket(proxy, "/ws/alerts", additional_headers=as_browser, ping_interval=None) as alerts,
        browser(proxy.url, headers=as_browser) as client,
        client.stream("GET", "api/alerts/stream") as stream,
    ):
        receive(viewer, "snapshot")
        time.sleep(IDLE_SECONDS + 1)
        assert send_batch(ws, 1, [tool_start(slowAfterMs=1)]) == [{"type": "ack", "seq": 1}]
        assert receive(viewer, "delta")["runs"][0]["runId"] == "r1"
        frame = receive(alerts, "alert")
        lines = stream.iter_lines()
        line = next(line for line in lines if line.startswith("data:"))
        assert json.loads(line.removeprefix("data:")) == frame
        assert client.get(frame["alert"]["link"]).status_code == 200


def test_a_body_of_the_hub_s_size_gets_through(proxy):
    with browser(proxy.url, headers=bearer("ingest")) as client:
        assert client.post("api/events", content=b"[]".ljust(16 * 2**20)).status_code == 200
