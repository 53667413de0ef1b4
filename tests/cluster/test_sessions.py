"""A session is the same on every node."""

import pytest
from websockets import ConnectionClosedError

from tests.cluster.servers import PATIENCE, healthy
from tests.node.clients import bearer, browser, cookie_of, request, status_of
from tests.provider import running_provider
from tests.support import socket


def test_a_session_begins_on_any_node_and_ends_on_all(start_hub, nats, stream, require, tmp_path):
    with running_provider(require("node")) as provider:
        path = tmp_path / "hub.toml"
        path.write_text(provider.settings + '[[members]]\ngroup = "sre"\nrole = "read"\n')
        flags = ["--nats", nats.url, "--nats-stream", stream, "--token", "root-token"]
        flags += ["--config", path, "--public-url", "http://127.0.0.1:1"]
        first, second = (healthy(start_hub(*flags)) for _ in range(2))
        provider.serve("http://127.0.0.1:1")
        with browser(first.url) as client:
            callback = provider.callback_for(client, "ana")
            # As a load balancer might, send the way back to the other node.
            cookie = cookie_of(client.get(f"{second.url}/auth/callback", params=callback.params))

    assert status_of(first, "GET", "/api/live", cookie) == 200
    with socket(second, "/ws/alerts", additional_headers=cookie) as held:
        assert status_of(first, "POST", "/sign-out", cookie) == 303
        assert status_of(second, "GET", "/api/live", cookie) == 401
        with pytest.raises(ConnectionClosedError, match="access has ended"):
            while True:
                held.recv(PATIENCE)
    audits = [
        request(hub, "GET", "/api/audit", headers=bearer("root-token")) for hub in (first, second)
    ]
    assert audits[0].json() == audits[1].json()
    assert [entry["action"] for entry in audits[0].json()["entries"]] == ["sign_out", "sign_in"]
