import io
from unittest.mock import patch

import pytest

from hub.client import Client, Denied
from tests.cli.commands import HOSTILE, assert_only_text, livehub, tool_call
from tests.support import call


def test_a_block_shows_what_it_covers_and_is_listed_watched_and_ended(hub):
    acme = {"agent": "shop", "labels": {"customer": "acme"}}
    events = [*tool_call("a", "refund", acme), *tool_call("b", "refund", {"concurrent": True})]
    call(hub, "POST", "/api/events?source=reporter", json=events)
    options = "--tool", "ref*", "--label", "customer=acme", "--comment", HOSTILE

    with Client(hub.url, token="", source="worker", control=True) as client:
        with client.run("warm-up"), client.tool_call("wait for the hello"):
            assert client.flush(30)
        tried = livehub(hub.url, "block", "add", *options, "--dry-run")
        assert "This would deny tool ref* for customer acme." in tried.out
        assert "It matches 1 call since" in tried.out
        assert "1 source can enforce it; 1 cannot: reporter." in tried.out
        assert livehub(hub.url, "block").out == "No blocks.\n"

        with patch("hub.cli.commands.block._CONFIRM_SECONDS", 30):
            added = livehub(hub.url, "block", "add", *options, "--for", "1h")
        assert added.out.startswith(tried.out.partition("\n")[0])
        assert "1 source confirmed it.\nNot enforced by reporter: it takes no blocks" in added.out
        with pytest.raises(Denied), client.run(labels={"customer": "acme"}):
            client.tool_call("refund")

    (block,) = livehub(hub.url, "block", "list", "--json").json["blocks"]
    assert block["endsAtMs"] - block["createdAtMs"] == 3_600_000
    for command in ("block", "top"):
        shown = livehub(hub.url, command).out
        assert "tool ref* for customer acme" in shown
        assert "reporter" in shown
        assert_only_text(shown)
    assert livehub(hub.url, "block", "end", block["id"]).code == 0
    assert "no block has the id" in livehub(hub.url, "block", "end", block["id"]).err


def test_stopping_everything_must_be_meant(hub):
    assert "or else --everything" in livehub(hub.url, "block", "add").err
    assert "NAME=VALUE" in livehub(hub.url, "block", "add", "--label", "acme").err
    terminal = io.StringIO("n\n")
    terminal.isatty = lambda: True
    with patch("sys.stdin", terminal):
        refused = livehub(hub.url, "block", "add", "--everything")
    assert "This would deny everything." in refused.out
    assert (refused.code, hub.get("/api/blocks")["blocks"]) == (1, [])
    made = livehub(hub.url, "block", "add", "--everything", "--ask", "--json").json
    assert (made["matchers"], made["effect"], made["endsAtMs"]) == ({}, "ask", None)
