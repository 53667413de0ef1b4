"""What the `openai` and `anthropic` integrations report of a request."""

import json

import anthropic
import openai
import pytest

from hub.client import Client
from tests.client.support import View
from tests.integrations.sdks import (
    QUESTION,
    every_api,
    install,
    installed,  # noqa: F401
    request,
)
from tests.integrations.vendors import ARGS


def sent_input(view):
    run = view.run()
    return view.hub.get(f"/api/runs/{run['id']}/calls/{run['calls'][0]['n']}").get("input")


SCHEMA = {"name": "tides", "description": "Tide times", "parameters": {"type": "object"}}
USE = {"name": "tides", "arguments": json.dumps(ARGS)}
CONVERSATIONS = {
    "chat": {
        "tools": [{"type": "function", "function": SCHEMA}],
        "messages": [
            *QUESTION,
            openai.types.chat.ChatCompletionMessage(
                role="assistant", tool_calls=[{"id": "c1", "type": "function", "function": USE}]
            ),
            {"role": "tool", "tool_call_id": "c1", "content": "06:12"},
        ],
    },
    "responses": {
        "instructions": "Be brief",
        "tools": [{"type": "function", **SCHEMA}],
        "input": [
            *QUESTION,
            {"type": "function_call", "call_id": "c1", **USE},
            {"type": "function_call_output", "call_id": "c1", "output": "06:12"},
        ],
    },
    "messages": {
        "system": "Be brief",
        "tools": [
            {"name": "tides", "description": "Tide times", "input_schema": {"type": "object"}}
        ],
        "messages": [
            *QUESTION,
            {
                "role": "assistant",
                "content": [
                    anthropic.types.ToolUseBlock(type="tool_use", id="c1", name="tides", input=ARGS)
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "06:12"}],
            },
        ],
    },
}


@every_api
async def test_the_input_has_one_shape_for_every_api(vendor, view, api):
    vendor.script("At six.")
    await request(vendor, api, **CONVERSATIONS[api], extra_body={"seed": 7})
    given = sent_input(view)
    question, asked, result = given["messages"]
    assert (question, given["tools"], given["parameters"]["seed"]) == (QUESTION[0], [SCHEMA], 7)
    assert asked["toolCalls"] == [{"id": "c1", "name": "tides", "args": ARGS}]
    assert result == {"role": "tool", "content": "06:12", "toolCallId": "c1"}
    assert given.get("system") == (None if api == "chat" else "Be brief")
    assert None not in given["parameters"].values()


async def test_media_become_parts_and_a_hosted_tools_credentials_stay_in_the_process(vendor, view):
    vendor.script("A gull.")
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "QUJD" * 100_000}
    hosted = {"type": "mcp", "server_label": "charts", "headers": {"X-Pass": "open sesame"}}
    await request(vendor, "responses", input=[{"role": "user", "content": [image]}], tools=[hosted])
    given = sent_input(view)
    assert given["tools"] == [{"name": "charts"}]
    assert given["messages"][0]["content"][0]["bytes"] == 300_000


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_messages_from_an_iterator_still_reach_the_model(vendor, api):
    vendor.script("At six.")
    await request(vendor, api, messages=iter(QUESTION))
    assert vendor.requests[0]["messages"] == QUESTION


async def test_input_can_be_turned_off(vendor, shared_hub, monkeypatch):
    monkeypatch.setenv("HUB_MODEL_INPUT", "0")
    vendor.script("At six.")
    with Client(shared_hub.url) as client:
        install(client)
        await request(vendor, "chat")
        assert sent_input(View(shared_hub, client)) is None
