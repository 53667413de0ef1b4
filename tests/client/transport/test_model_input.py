import pytest

from hub.client import Client
from hub.client._transport.sender import EventSender
from tests.client.support import PATIENT, View
from tests.support import call


def said(n, size=1000):
    return {"role": "user", "content": f"{n} " + "tide " * (size // 5)}


def ask(client, messages, session="s"):
    sent = {"system": "Be brief.", "messages": messages}
    with client.run(session_id=session) as run, run.model_call("m", input=sent):
        pass


def last_call(view):
    return view.hub.get(f"/api/runs/{view.runs()[-1]['id']}/calls/1")


@pytest.fixture
def queued(monkeypatch):
    """Every event's bytes, on their way to the real sender."""
    seen, put = [], EventSender.put
    monkeypatch.setattr(
        EventSender, "put", lambda self, data, *rest: seen.append(data) or put(self, data, *rest)
    )
    return seen


def test_a_conversation_over_many_runs_sends_each_message_once(client, view, queued):
    talk = []
    for n in range(20):
        # A sliding window, as a long conversation has.
        talk = [*talk[-9:], said(n)]
        ask(client, talk, "once")
    assert last_call(view)["input"] == {"system": "Be brief.", "messages": talk}
    assert [b"".join(queued).count(b'"%d tide' % n) for n in range(20)] == [1] * 20


def test_a_conversation_past_the_limit_of_a_value_stays_whole(client, view):
    ask(client, talk := [said(n, 100_000) for n in range(6)], "long")
    assert last_call(view)["input"]["messages"] == talk


def test_one_past_the_room_in_the_buffer_keeps_its_latest_messages(shared_hub):
    with Client(shared_hub.url, token="", buffer_bytes=200_000) as client:
        ask(client, talk := [said(n, 10_000) for n in range(30)], "huge")
        got = last_call(View(shared_hub, client))["input"]["messages"]
    assert got == [{"role": "cut", "content": "[cut: 20 messages]"}, *talk[20:]]


def test_a_conversation_stays_whole_when_its_first_run_is_deleted(client, view):
    ask(client, [said(0)], "deleted")
    call(view.hub, "DELETE", f"/api/runs/{view.run()['id']}").raise_for_status()
    ask(client, talk := [said(0), said(1)], "deleted")
    assert last_call(view)["input"]["messages"] == talk


def test_a_conversation_stays_whole_when_its_first_run_expires(start_hub):
    hub = start_hub("--retain", "5s")
    with Client(hub.url, token="") as client:
        view = View(hub, client)
        ask(client, [said(0)], "expired")
        assert client.flush(PATIENT)
        # Only the list is read, since the run may expire between it and the run's detail.
        hub.wait_for(lambda: not hub.get("/api/runs")["runs"], PATIENT)
        ask(client, talk := [said(0), said(1)], "expired")
        assert last_call(view)["input"]["messages"] == talk


def test_after_a_drop_the_next_input_is_whole(hub):
    hub.stop()
    with Client(hub.url, token="", buffer_bytes=100_000) as client:
        ask(client, [said(0)])
        for _ in range(10):
            with client.run() as run, run.tool_call("fill", "x" * 20_000):
                pass
        ask(client, [said(0), said(1)])
        hub.start()
        assert last_call(view := View(hub, client))["input"]["messages"] == [said(0), said(1)]
        assert view.status()["dropped"]
