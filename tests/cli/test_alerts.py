"""`alerts` and `silence`."""

import json
import signal
import socket

import pytest

from hub.demo.receiver import webhook_receiver
from tests.cli.commands import HOSTILE, assert_only_text, livehub, running
from tests.hubs import ThreadHub
from tests.outputs.notify.receiver import failure
from tests.support import event


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as shared:
        yield shared


def hang(hub, agent, tool):
    start = event(
        "tool_start", agent, {"agent": agent}, toolCallId=tool, toolName=tool, slowAfterMs=1
    )
    hub.send([start])
    return hub.wait_for(
        lambda: [a for a in hub.get("/api/alerts", agent=agent)["alerts"] if a["toolName"] == tool]
    )[0]


def finish(hub, agent, tool):
    hub.send([event("tool_end", agent, toolCallId=tool)])


def test_what_is_firing_comes_before_what_is_newer(hub):
    hang(hub, "lister", "old")
    hang(hub, "lister", "new")
    finish(hub, "lister", "new")

    def listed(*options):
        found = livehub(hub.url, "alerts", "--agent", "lister", "--json", *options).json["alerts"]
        return [(alert["toolName"], alert["state"]) for alert in found]

    assert listed() == [("old", "firing"), ("new", "resolved")]
    assert listed("--limit", 1) == [("old", "firing")]
    assert listed("--state", "resolved") == [("new", "resolved")]
    assert listed("--kind", "run_failed") == []


def test_the_terminal_leads_with_incidents(start_hub):
    hub = start_hub()
    hub.send([failure(f"r{n}", f"agent{n % 2}", f"no row {n}") for n in range(30)])
    hub.send([failure("alone", error=HOSTILE)])
    alone, many = hub.get("/api/incidents")["incidents"]
    listing, top = livehub(hub.url, "alerts").out, livehub(hub.url, "top").out
    for out in (listing, top):
        assert_only_text(out)
        assert out.count("no row") == 1
        assert "no row 0. 30 runs of 2 agents" in out
    assert "31 alerts in 2 incidents" in top
    assert many["id"] in listing and alone["link"].removeprefix("runs/") in listing
    members = livehub(hub.url, "alerts", "--incident", many["id"], "--limit", 50).out
    assert len(members.splitlines()) == 31
    assert livehub(hub.url, "silence", "add", "--incident", many["id"]).code == 0
    assert [each["silenced"] for each in hub.get("/api/incidents")["incidents"]] == [False, True]


def test_follow_prints_each_change_as_text_and_stops_quietly(hub):
    hang(hub, "followed", HOSTILE)
    with running("alerts", "--follow", "--agent", "followed", "--url", hub.url) as process:
        fired = process.next_line()
        finish(hub, "followed", HOSTILE)
        resolved = process.next_line()
        process.send_signal(signal.SIGINT)
        assert (process.next_line(), process.wait(60)) == ("", 0)
    assert fired.split()[1:4] == ["warning", "tool_slow", "followed"]
    assert resolved.split()[1] == "resolved"
    assert_only_text(fired + resolved)


def test_follow_goes_on_from_a_cursor_that_it_printed(hub):
    command = ("alerts", "--follow", "--json", "--agent", "resumed", "--url", hub.url)
    hang(hub, "resumed", "t")
    with running(*command) as process:
        fired = json.loads(process.next_line())
    finish(hub, "resumed", "t")
    with running(*command, "--after", fired["cursor"]) as process:
        missed = json.loads(process.next_line())["alert"]
    assert (missed["id"], missed["state"]) == (fired["alert"]["id"], "resolved")


def test_a_silence_is_added_listed_and_removed(hub):
    options = ("--agent", "qui*", "--for", "90m", "--comment", HOSTILE, "--json")
    made = livehub(hub.url, "silence", "add", *options).json
    assert made["endsAtMs"] - made["createdAtMs"] == 90 * 60_000
    assert hang(hub, "quiet", "first")["silenced"]
    listing = livehub(hub.url, "silence", "list").out
    assert made["id"] in listing
    assert "agent=qui*" in listing
    assert_only_text(listing)
    assert livehub(hub.url, "silence", "remove", made["id"]).code == 0
    assert livehub(hub.url, "silence").out == "No silences.\n"
    assert not hang(hub, "quiet", "second")["silenced"]
    assert livehub(hub.url, "silence", "remove", made["id"]).code == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Say what to silence"),
        (["--kind", "slow_tool"], "tool_slow"),
        (["--tool", "t", "--for", "10"], "--for"),
    ],
)
def test_a_silence_that_cannot_be_meant_is_refused(hub, options, cause):
    result = livehub(hub.url, "silence", "add", *options)
    assert result.code == 1
    assert cause in result.err


def test_an_argument_in_another_encoding_is_no_crash(hub):
    made = livehub(hub.url, "silence", "add", "--agent", "caf\udce9", "--json").json
    assert made["matchers"] == {"agent": "caf\ufffd"}
    assert livehub(hub.url, "silence", "remove", made["id"]).code == 0


def test_testing_targets_fails_when_there_are_none(hub):
    result = livehub(hub.url, "alerts", "test")
    assert result.code == 1
    assert "no targets" in result.err


def test_testing_targets_reports_each(start_hub):
    with webhook_receiver() as good, socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}/"
        hub = start_hub(
            "--webhook", good, "--webhook", dead, "--webhook-secret", "whsec_" + "a" * 32
        )
        result = livehub(hub.url, "alerts", "test")
    assert result.code == 1
    assert [line.split()[1] for line in result.out.splitlines()[1:]] == ["ok", "failed"]
