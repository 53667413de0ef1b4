"""Real hubs and a real receiver, which verifies with the `standardwebhooks` package."""

import socket
import stat
from collections import Counter

import pytest
from standardwebhooks import WebhookVerificationError

from tests.outputs.notify.receiver import SECRET, Receiver, failure, recovery
from tests.support import PATIENCE, call, event, tool_start


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def settings_file(tmp_path, text):
    path = tmp_path / "livehub.toml"
    path.write_text(text)
    return "--config", path


def story(requests, secret=SECRET):
    alerts = (request.verified(secret)["alert"] for request in requests)
    return [(alert["agent"], alert["state"]) for alert in alerts]


def targets(hub):
    return {target["name"]: target for target in hub.get("/api/deliveries")["targets"]}


def wait_until_caught_up(hub):
    hub.wait_for(lambda: not any(t["behind"] for t in targets(hub).values()), PATIENCE)


def test_failures_are_retried_and_delay_no_other_target(start_hub, receiver, tmp_path):
    first_answers = {
        "/error": 500,
        "/hang": None,
        "/busy": (429, {"retry-after": "7"}),
        "/moved": (307, {"location": "/elsewhere"}),
        "/fine": 204,
    }
    receiver.answer = lambda r: 204 if receiver.at(r.path) else first_answers[r.path]
    tables = "".join(
        f'[[targets]]\nname = "{path}"\nwebhook = "{receiver.url}{path}"\n'
        + ('timeout = "2s"\n' if path == "/hang" else "")
        for path in first_answers
    )
    hub = start_hub("--webhook-secret", SECRET, *settings_file(tmp_path, tables))
    hub.send([failure("a"), recovery("a")])

    seen = {}

    def all_have_failed():
        seen.update({name: t for name, t in targets(hub).items() if t["state"] == "retrying"})
        return len(seen) == 4

    hub.wait_for(all_have_failed, PATIENCE)
    assert {name: (t["behind"], t["last"]["error"]) for name, t in seen.items()} == {
        "/error": (2, "answered 500 Internal Server Error"),
        "/hang": (2, "no answer in 2 s"),
        "/busy": (2, "answered 429 Too Many Requests"),
        "/moved": (2, "answered 307 Temporary Redirect; redirects are not followed"),
    }
    wait_until_caught_up(hub)

    assert story(receiver.at("/fine")) == [("a", "firing"), ("a", "resolved")]
    assert not receiver.at("/elsewhere")
    for path in seen:
        first, again, resolved = requests = receiver.at(path)
        assert story(requests) == [("a", "firing"), ("a", "firing"), ("a", "resolved")]
        assert first.id == again.id != resolved.id
        assert first.headers["webhook-timestamp"] < again.headers["webhook-timestamp"]
        assert again.at - first.at > (6.9 if path == "/busy" else 4)
        assert receiver.at("/fine")[-1].at < again.at
    deliveries = hub.get("/api/deliveries", alertId=first.json["alert"]["id"])["deliveries"]
    assert Counter((d["alertState"], d["state"], d["attempts"]) for d in deliveries) == {
        ("firing", "delivered", 2): 4,
        ("firing", "delivered", 1): 1,
        ("resolved", "delivered", 1): 5,
    }
    assert hub.get("/api/deliveries", alertId="another-a1")["deliveries"] == []


@pytest.mark.process
def test_a_backlog_survives_kills(start_hub, receiver):
    agents = [f"agent{i}" for i in range(150)]
    receiver.answer = lambda request: 503
    hub = start_hub("--webhook", receiver.url, "--webhook-secret", SECRET)
    hub.send([e for agent in agents for e in (failure(agent), recovery(agent))])
    hub.kill()

    receiver.answer = lambda request: 204 if len(receiver.accepted) < 100 else None
    hub.start()
    hub.wait_for(lambda: len(receiver.accepted) >= 100, PATIENCE)
    hub.kill()

    receiver.answer = lambda request: 204
    hub.start()
    wait_until_caught_up(hub)
    heard = story(receiver.accepted)
    for agent in agents:
        assert heard.index((agent, "firing")) < heard.index((agent, "resolved"))
    assert len({(request.id, request.body) for request in receiver.requests}) == 300

    hub.kill()
    hub.start()
    hub.send([failure("last")])
    wait_until_caught_up(hub)
    assert story(receiver.accepted[len(heard) :]) == [("last", "firing")]


@pytest.mark.process
def test_a_new_target_starts_with_what_is_firing_and_misses_nothing(start_hub, receiver):
    before = start_hub()
    before.send([failure("over"), recovery("over"), failure("still")])
    before.kill()

    receiver.answer = lambda request: None
    hub = start_hub("--webhook", receiver.url, data=before.data)
    hub.send([failure("brief"), recovery("brief"), recovery("still")])
    hub.kill()
    path = hub.data / "webhook-secret"
    secret = path.read_text()

    receiver.answer = lambda request: 204
    hub.start()
    wait_until_caught_up(hub)
    once_each = {request.id: request for request in receiver.accepted}.values()
    assert sorted(story(once_each, secret), key=lambda change: change[0]) == [
        ("brief", "firing"),
        ("brief", "resolved"),
        ("still", "firing"),
        ("still", "resolved"),
    ]
    assert str(path) in hub.log
    assert secret not in hub.log
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.process
def test_filters_secrets_links_silences_and_the_test_route(start_hub, receiver, tmp_path):
    own_secret = "whsec_" + "b" * 32
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{deaf.getsockname()[1]}"
        text = f"""
            webhook = ["{receiver.url}/default", "http://me:hunter2@{dead}/hunter2?key=hunter2"]
            webhook-secret = "{SECRET}"
            public-url = "http://localhost/hub/"
            [[rules]]
            kind = "input_needed"
            after = "1ms"
            [[targets]]
            name = "people"
            webhook = "http://me:pass@{receiver.address}/people"
            secret = "{own_secret}"
            min-severity = "info"
            kinds = ["input_needed", "tool_slow"]
            agent = "ask*"
        """
        hub = start_hub(*settings_file(tmp_path, text))
        silence = {"matchers": {"agent": "muted"}, "durationMs": 600_000}
        silence = call(hub, "POST", "/api/silences", json=silence).json()
        hub.send(
            [
                failure("muted"),
                failure("asked"),
                event("wait_start", "w", {"agent": "asker"}),
                tool_start(run="s", meta={"agent": "slow"}, slowAfterMs=1),
            ]
        )
        hub.wait_for(lambda: len(hub.get("/api/alerts")["alerts"]) == 4, PATIENCE)
        hub.wait_for(lambda: [t["behind"] for t in targets(hub).values()] == [0, 2, 0], PATIENCE)
        assert sorted(story(receiver.at("/default"))) == [("asked", "firing"), ("slow", "firing")]
        (request,) = receiver.at("/people")
        alert = request.verified(own_secret)["alert"]
        assert (alert["agent"], alert["severity"]) == ("asker", "info")
        assert alert["link"] == f"http://localhost/hub/runs/{alert['run']}"
        assert request.headers["authorization"] == "Basic bWU6cGFzcw=="
        with pytest.raises(WebhookVerificationError):
            request.verified(SECRET)

        call(hub, "DELETE", f"/api/silences/{silence['id']}")
        hub.wait_for(lambda: ("muted", "firing") in story(receiver.at("/default")), PATIENCE)

        assert call(hub, "POST", "/api/alerts/test").json()["results"] == [
            {"target": receiver.url, "ok": True, "error": None},
            {"target": f"http://{dead}", "ok": False, "error": "the connection was refused"},
            {"target": "people", "ok": True, "error": None},
        ]
    assert receiver.at("/default")[-1].verified()["alert"]["evidence"] == {"test": True}
    assert "Cannot deliver" in hub.log
    assert "hunter2" not in hub.log + repr(hub.get("/api/deliveries"))
