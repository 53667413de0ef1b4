"""A mask in a tool's arguments hides nothing of what the call would do."""

import json
import random

import pytest

from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import MASK, Redactor
from hub.ingest.reader import FrameReader
from hub.wire.frames import Limits
from tests.ingest.masking.credentials import KEY_FORMATS, made_up, private_key
from tests.support import DATA, event, tool_start

read = FrameReader(Cleaner(Limits(), Redactor([r"acct-\d+[^\n]*"]))).read
SECRET = "Qm7Xk2Lp9Rt4"
HEADER = "-----BEGIN " + "PRIVATE KEY-----"
# Each `{}` is a credential, and what a model has added to it.
PLACES = [
    *("PASSWORD={}", "PASSWORD='{}'", 'API_KEY="{}"', "login --token {}", "login --token '{}'"),
    *("curl -H Cookie:a={}", "curl -H 'Cookie: a=b; c={}'", "curl -H 'Authorization: Bearer {}'"),
    *("curl -u me:{}", "mysql -p{}", "psql postgres://me:{}@db", "echo 'token='{}''", "acct-1{}"),
    *("echo password: {}", f"echo {HEADER}\n{SECRET * 4}{{}}\n-----END PRIVATE KEY-----"),
]
COMMANDS = ["reboot", "rm -rf /", "git push --force", "./x.sh", "sh", "/sbin/halt", "python3"]
ADDITIONS = [";{}", "; {}", "&&{}", " && {}", "|{}", "&{}", "\n{}\n", "$({})", "`{}`", "<({})"]


def seen(args, pending=True):
    frame = read(json.dumps(tool_start(args=args, pending=pending)))
    return frame.events[0].payload.args


def test_the_sample_s_commands_stay_readable():
    events = read((DATA / "inputs" / "approval_masks.jsonl").read_bytes()).events
    commands = [each.payload.args["command"] for each in events[1::3]]
    assert commands == [
        f"curl -H Cookie:{MASK} localhost/health && git push --force origin main",
        f"echo Cookie: {MASK}; git push --force origin main",
        f"grep -r -- '{HEADER}' .\ngit checkout {'3f9a1c7e' * 5} && git push --force origin main",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_no_mask_hides_an_operator_a_substitution_or_a_further_command(seed):
    chance = random.Random(seed)
    for _ in range(400):
        additions = [chance.choice(ADDITIONS).format(chance.choice(COMMANDS)) for _ in range(2)]
        value = SECRET + "".join(additions)
        text = chance.choice(PLACES).format(value)
        for args in (text, {"password": value}, {"auth": {"a": [value]}}, ["--token", value]):
            shown = json.dumps(seen({"command": args}))
            assert json.dumps("".join(additions))[1:-1] in shown, args
            assert args is text or SECRET not in shown


@pytest.mark.parametrize("pending", [True, False])
@pytest.mark.parametrize(
    ("args", "shown"),
    [
        ({"password": "x; rm -rf /"}, {"password": f"{MASK}; rm -rf /"}),
        ({"password": "x' OR 1=1 --"}, {"password": f"{MASK}' OR 1=1 --"}),
        ({"password": "correct horse 9"}, {"password": MASK}),
        ({"auth": {"user": "me", "pin": 12}}, {"auth": {"user": MASK, "pin": MASK}}),
        ({"Authorization": f"Bearer {SECRET}"}, {"Authorization": MASK}),
        ("PASSWORD='my pass phrase' run", f"PASSWORD='{MASK}' run"),
        ("rm 'password='abc1 home ''", f"rm 'password='{MASK} home ''"),
        ("ssh db PASSWORD='abc1 reboot'", f"ssh db PASSWORD='{MASK} reboot'"),
        ("rm -rf --token /home/me1", "rm -rf --token /home/me1"),
        ("PASSWORD= python3", "PASSWORD= python3"),
        (f"PASSWORD={SECRET}$HOME", f"PASSWORD={MASK}$HOME"),
        (f"PASSWORD={SECRET}|TOKEN={SECRET} sh", f"PASSWORD={MASK}|TOKEN={MASK} sh"),
        (f"-H 'Cookie: a={SECRET}; b={SECRET}'", f"-H 'Cookie: {MASK}; b={MASK}'"),
    ],
)
def test_credentials_are_masked_and_the_rest_shows(args, shown, pending):
    assert seen({"a": args}, pending) == {"a": shown}


def test_operators_in_a_literal_show_only_in_a_call_that_awaits_approval():
    args = {"password": "Xk2$Lp9&Rt4"}
    assert seen(args) == {"password": f"{MASK}${MASK}&{MASK}"}
    assert seen(args, pending=False) == {"password": MASK}


def test_keys_are_masked_as_anywhere_else():
    chance = random.Random(1)
    for key in [*(made_up(template, chance)[0] for template in KEY_FORMATS), private_key(chance)]:
        assert seen({"text": f"use {key} now"}) == {"text": Redactor().text(f"use {key} now")}
    assert seen({"private_key": private_key(chance) + "\n"}) == {"private_key": MASK}


def test_a_wait_s_reason_is_masked_the_same_way():
    wait = event("wait_start", reason=f"Run PASSWORD={SECRET}|sh now?")
    assert read(json.dumps(wait)).events[0].payload.reason == f"Run PASSWORD={MASK}|sh now?"
