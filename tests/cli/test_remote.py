import socket

import pytest

from hub.cli.remote import Remote
from hub.demo.receiver import webhook_receiver
from hub.wire.base import InvalidInputError
from tests.cli.commands import livehub
from tests.support import DATA

COMMANDS = [
    ["runs"],
    ["show", "r"],
    ["delete", "r"],
    ["stats"],
    ["top"],
    ["alerts"],
    ["alerts", "--follow"],
    ["alerts", "test"],
    ["silence"],
    ["silence", "add", "--tool", "t"],
    ["timing", "export", "a"],
    ["export", "jsonl"],
    ["send", DATA / "inputs" / "slow-clock.jsonl"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_an_unreachable_hub_is_one_sentence(command):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}"
        result = livehub(url, *command)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert f"Cannot reach a hub at {url}" in result.err


def test_of_several_addresses_the_first_healthy_one_is_used(hub):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        absent = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}"
        assert livehub(f"{absent}, {hub.url}", *COMMANDS[-1]).code == 0
        assert len(livehub(f"{absent},{hub.url},", "runs", "--json").json) == 1
        assert f"Cannot reach a hub at {absent} " in livehub(f"{absent},{absent}/b", "runs").err


def test_a_server_that_is_no_hub_is_named_as_such():
    with webhook_receiver() as url:
        for command in (["runs"], ["alerts", "test"]):
            result = livehub(url, *command)
            assert result.code == 1
            assert "as a hub would" in result.err


def test_a_token_is_asked_for_and_used(start_hub):
    hub = start_hub("--token", "a-long-enough-secret")
    for command in COMMANDS:
        result = livehub(hub.url, *command)
        assert result.code == 1
        assert "--token or HUB_TOKEN" in result.err
    assert livehub(hub.url, "runs", "--token", "a-long-enough-secret").out == "No runs yet.\n"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("localhost:1", "http://localhost:1"),
        (" https://example.org/hub/ ", "https://example.org/hub"),
        ("ws://[::1]:1/#/runs", "http://[::1]:1"),
    ],
)
def test_addresses_are_read_as_people_write_them(given, meant):
    assert Remote(url=given).base_url == meant


@pytest.mark.parametrize(
    "url", ["", ",", "ftp://example.org", "http://example.org:port", "http://[::1"]
)
def test_a_bad_address_names_the_option(url):
    with pytest.raises(InvalidInputError, match="--url"):
        _ = Remote(url=url).base_url
