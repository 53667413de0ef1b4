"""Behind an nginx that passes on no upgrade headers, everything names the cause and the cure."""

import pytest

from hub.client import Client, HubError, Reader
from tests.cli.commands import livehub
from tests.hubs import ThreadHub
from tests.integrations.javascript.node import Node
from tests.network.servers import nginx
from tests.support import DATA, PATIENCE, only_run


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as started:
        yield started


@pytest.fixture(scope="module")
def url(hub, require, tmp_path_factory):
    location = f"location / {{ proxy_pass {hub.url}; }}"
    with nginx(require("nginx"), tmp_path_factory.mktemp("nginx"), location) as port:
        yield f"http://127.0.0.1:{port}"


def assert_explains(text):
    text = " ".join(text.split())
    assert "Upgrade header" in text
    assert "proxy_set_header Upgrade $http_upgrade;" in text


def test_the_client(hub, url, caplog):
    with Client(url) as client:
        with client.run():
            pass
        hub.wait_for(lambda: "cannot send" in caplog.text, PATIENCE)
    assert_explains(caplog.text)


async def test_the_reader(url):
    with pytest.raises(HubError) as refusal:
        next(iter(Reader(url).alerts(timeout=PATIENCE)))
    assert_explains(str(refusal.value))
    with pytest.raises(HubError) as refusal:
        await anext(aiter(Reader(url).alerts(timeout=PATIENCE)))
    assert_explains(str(refusal.value))


@pytest.mark.parametrize(
    "command", [("send", DATA / "inputs" / "odd-values.jsonl"), ("alerts", "--follow")]
)
def test_commands(url, command):
    result = livehub(url, *command)
    assert result.code == 1
    assert_explains(result.err)


def test_node_says_so_and_posts(hub, url, require, tmp_path):
    script = 'call("c1"); await hub.flush(60_000); report();'
    (warning,) = Node(require("node"), hub, "posted", tmp_path).run(script, url=url)["warnings"]
    assert_explains(warning)
    assert len(only_run(hub, source="posted")["calls"]) == 1
