"""A yes counts only for the arguments that were shown."""

import dataclasses
import inspect
import random
import urllib.error

import pydantic
import pytest

from hub.client import Denied
from tests.client.operator import client, operator, start  # noqa: F401

# ruff: noqa: F811


def attempt(client, work):
    def agent():
        with client.run():
            try:
                return work()
            except Denied as denial:
                return str(denial)

    return agent


def held(operator):
    return operator.find(lambda run: run["waits"])


@pytest.mark.parametrize("seed", range(12))
def test_the_person_sees_what_the_function_gets(client, operator, start, seed):
    def push(cls, tag="latest", /, env="production", *more, force=False, **options):
        return sorted(map(str, [cls, tag, env, *more, force, *options.values()]))

    chance = random.Random(seed)
    args = [f"arg{n}" for n in range(chance.randint(1, 5))]
    names = ["cls", "tag", "force", "*", "other"] + (["env"] if len(args) < 3 else [])
    kwargs = {name: f"keyword {name}" for name in chance.sample(names, chance.randint(0, 3))}
    inspect.signature(push).bind(*args, **kwargs)
    guarded = client.tool(needs_approval=True)(push)
    result = start(attempt(client, lambda: guarded(*args, **kwargs)))
    shown = held(operator)["tools"][0]["args"]
    operator.answer("approve")
    nested = [*shown.pop("**", {}).values()]
    if isinstance(shown.get("*"), list):
        nested += shown.pop("*")
    assert sorted(map(str, [*shown.values(), *nested])) == result()


def test_no_field_or_digit_is_hidden(client, operator, start):
    class Mail(pydantic.BaseModel):
        body: str = pydantic.Field(repr=False)
        bcc: str = pydantic.Field(exclude=True)
        login: pydantic.SecretStr

    @dataclasses.dataclass
    class Channel:
        id: int = dataclasses.field(repr=False)

    send = client.tool(name="send", needs_approval=True)(lambda mail, to: "sent")
    mail = Mail(body="hello", bcc="all", login="hunter2")
    result = start(attempt(client, lambda: send(mail, Channel(2**53 + 1))))
    assert held(operator)["tools"][0]["args"] == {
        "mail": {"body": "hello", "bcc": "all", "login": "SecretStr('**********')"},
        "to": {"id": "9007199254740993"},
    }
    operator.answer("approve")
    assert result() == "sent"


@pytest.mark.parametrize("when", ["waiting", "paused"])
def test_a_yes_is_void_once_the_arguments_change(client, operator, start, when):
    paths = ["build"]
    remove = client.tool(name="remove", needs_approval=True)(lambda paths: "removed")
    result = start(attempt(client, lambda: remove(paths)))
    run = held(operator)
    if when == "waiting":
        paths.append("src")
        operator.answer("approve")
    else:
        operator.send(run, "pause")
        operator.answer("approve")
        operator.find(lambda run: [wait for wait in run["waits"] if wait["reason"] == "Paused"])
        paths.append("src")
        operator.do(run, "resume")
    assert result() == "remove was denied: its arguments changed while it waited for approval"


def test_a_change_before_the_question_is_shown(client, operator, start):
    def work():
        args = {"env": "staging"}
        with client.tool_call("push", args):
            args["env"] = "production"
            return bool(client.ask_approval("Push?"))

    result = start(attempt(client, work))
    assert held(operator)["waits"][0]["reason"].endswith('are now {"env":"production"}')
    operator.answer("approve")
    assert result() is True


def nested(depth):
    return [nested(depth - 1)] if depth else "rm"


@pytest.mark.parametrize(
    "value",
    ["x" * 300_000, "\n" * 200_000, ["x"] * 100_000, b"x" * 100_000, {"k" * 2000: 1}, nested(60)],
    ids=["text", "escapes", "items", "bytes", "key", "depth"],
)
def test_what_was_cut_can_only_be_denied(client, operator, start, value):
    run = client.tool(name="run", needs_approval=True)(lambda script: "ran")
    result = start(attempt(client, lambda: run(value)))
    with pytest.raises(urllib.error.HTTPError, match="409") as refusal:
        operator.answer("approve")
    refusal.value.close()
    operator.answer("deny")
    assert result() == "run was denied"


def test_a_running_tool_asks_its_own_question(client, operator, start):
    @client.tool
    def write(lines):
        lines.append("the end")
        return bool(client.ask_approval("Overwrite?"))

    result = start(attempt(client, lambda: write(["the start"])))
    assert held(operator)["waits"][0]["reason"] == "Overwrite?"
    operator.answer("approve")
    assert result() is True


def test_no_mask_hides_an_operator(client, operator, start):
    login = client.tool(needs_approval=True)(lambda password: password)
    result = start(attempt(client, lambda: login("x;reboot")))
    assert held(operator)["tools"][0]["args"] == {"password": "[redacted];reboot"}
    operator.answer("approve")
    assert result() == "x;reboot"
