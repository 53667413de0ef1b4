from datetime import timedelta

import pytest
from apprise.plugins import discord, pagerduty

from hub.engine.alerts.summaries import incident_of_one
from hub.outputs.notify.chat import Chat
from hub.outputs.notify.schedules import ChatSchedule
from hub.outputs.notify.transport import Notification
from hub.outputs.notify.wording import compose, plain_text
from hub.settings.targets import Target
from tests.engine.bench import MINUTE, Bench
from tests.outputs.notify.alerts import alert
from tests.outputs.notify.receiver import Receiver, failure
from tests.support import PATIENCE, call, event, tool_start

DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
MARKUP = (
    "@everyone <!channel> <@U123> *bold* _slanted_ __under__ `code` ~gone~ ||hidden|| &lt;\n"
    "# Heading [click](https://example.com) <b>html</b> :fire: \\n \x1b[2J \u202edesrever"
)


def letters(*alerts):
    return [
        Notification("id", "cursor", alert, incident=alert and incident_of_one(alert))
        for alert in alerts
    ]


@pytest.mark.process
def test_a_burst_is_grouped_and_agents_text_is_inert(start_hub):
    with Receiver() as receiver:
        hub = start_hub(
            *("--notify", f"json://me:hunter2@{receiver.address}/hunter2"),
            *("--public-url", "http://localhost/hub"),
        )
        hanging = [tool_start(f"c{i}", slowAfterMs=0.001) for i in range(500)]
        # The failure leads, so it is in the first message however slowly the rest is stored.
        hub.send([failure("f", agent="@here", error=MARKUP), *hanging])

        def deliveries():
            return hub.get("/api/deliveries")

        hub.wait_for(lambda: len(hub.get("/api/live")["alerts"]) == 501, PATIENCE)
        hub.wait_for(lambda: not deliveries()["targets"][0]["behind"], PATIENCE)
        messages = [request.json for request in receiver.accepted]
        assert len(messages) <= 2
        text = "\n".join(message["message"] for message in messages)
        assert text.count("Warning") == 1
        assert "Warning: search is slow. 1 run of test in" in text
        assert " http://localhost/hub/alerts?incidentId=" in text
        assert "everyone" in text
        assert not set(text) & set("@<>*_`~|&#[]\\\x1b\u202e")
        assert messages[0]["type"] == "failure"

        receiver.answer = lambda request: 500
        assert call(hub, "POST", "/api/alerts/test").json()["results"] == [
            {"target": "json://…", "ok": False, "error": "answered 500"}
        ]
    assert "hunter2" not in hub.log + repr(deliveries())


async def test_a_service_that_hangs_is_a_failure():
    with Receiver(lambda request: None) as receiver:
        chat = Chat(Target("notify", f"json://{receiver.address}/", timeout=200), None)
        assert (await chat.send(letters(alert()))).reason == "no answer in 200 ms"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("web_search failed: 2 of 3 (é, 你好)", "web_search failed: 2 of 3 (é, 你好)"),
        ("a\r\n> b", "a ＞ b"),
        ("_a_ :x: https://b", "＿a＿ ：x: https：//b"),
        ("a:\u200b//b", "a：//b"),
    ],
)
def test_only_markup_is_changed(text, shown):
    assert plain_text(text, 100) == shown


def test_a_message_puts_the_worst_first_and_tells_each_alert_once():
    message = compose(
        letters(
            alert(id="1"),
            alert(id="2"),
            alert(id="3"),
            alert(id="1", state="resolved", resolution="ok"),
            alert(id="4", kind="run_failed", severity="critical", message="It failed."),
        ),
        None,
        "Livehub",
    )
    assert message.title == "Livehub: 3 alerts firing, 1 alert resolved"
    assert message.body.splitlines() == [
        "Critical, planner: It failed.",
        "Warning, planner: It is slow.",
        "Warning, planner: It is slow.",
        "Resolved (ok), planner: It is slow.",
    ]


def test_a_long_message_counts_what_it_leaves_out():
    many = (alert(id=str(i), agent=f"agent{i}") for i in range(500))
    body = compose(letters(None, *many), "https://hub.example", "Livehub").body
    gap, *lines, last = body.splitlines()
    assert len(body) < 1900
    assert "expired" in gap
    assert last == f"And {500 - len(lines)} more: https://hub.example/alerts"


@pytest.mark.parametrize(
    ("reason", "is_cut"),
    [("Run ls?", False), ("ls " * 200 + "; rm -r /", True), ("Run l\u200bs?", True)],
)
def test_a_message_about_an_approval_says_when_it_is_cut(reason, is_cut):
    bench = Bench()
    bench.send(event("wait_start", ask="approval", reason=reason))
    bench.advance(MINUTE)
    assert ("This is cut" in compose(letters(*bench.announced), None, "").body) == is_cut


async def test_each_incident_has_its_own_page_which_its_resolution_resolves(monkeypatch):
    with Receiver(lambda request: 202) as receiver:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
        chat = Chat(Target("notify", "pagerduty://routing@key"), None)
        one, two = ({"id": id, "incident_id": f"i-{id}"} for id in "ab")
        assert await chat.send(letters(alert(**one))) is None
        assert await chat.send(letters(alert(**one, state="resolved"), alert(**two))) is None
    sent = [
        (request.json["event_action"], request.json["dedup_key"]) for request in receiver.requests
    ]
    assert [action for action, _ in sent] == ["trigger", "resolve", "trigger"]
    assert sent[0][1] == sent[1][1] != sent[2][1]


@pytest.mark.parametrize(
    ("address", "least", "most"), [(DISCORD, 500, 5000), ("json://{}/", MINUTE, MINUTE)]
)
async def test_a_service_that_asks_for_a_pause_gets_it(monkeypatch, address, least, most):
    with Receiver(lambda request: (429, {"Retry-After": "1"})) as receiver:
        monkeypatch.setattr(discord.NotifyDiscord, "notify_url", receiver.url)
        monkeypatch.setattr(discord.NotifyDiscord, "clock_skew", timedelta())
        chat = Chat(Target("notify", address.format(receiver.address)), None)
        refusal = await chat.send(items := letters(alert()))
    assert least <= refusal.pause_ms <= most
    schedule, pause = ChatSchedule(), 10 * MINUTE
    assert schedule.report(items, refusal._replace(pause_ms=pause), 0) == pause
    restarted = ChatSchedule(schedule.paused_until)
    restarted.add(items, 0)
    assert (restarted.take(pause - 1), restarted.take(pause)) == ([], items)
