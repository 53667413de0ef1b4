"""A hand-written agent loop on the `openai` client.

It needs OPENAI_API_KEY and OPENAI_MODEL, and takes OPENAI_BASE_URL for any compatible server.
"""

import json
import os
from typing import Any

from openai import OpenAI

from hub.client import Client
from hub.integrations.openai import install

install()
hub = Client()
openai = OpenAI()
MODEL = os.environ["OPENAI_MODEL"]
MOST_STEPS = 10


def search(query: str) -> str:
    return "06:12"


TOOLS = {"search": search}
SCHEMAS = [
    {
        "type": "function",
        "function": {
            "name": "search",
            "description": "Look up tide times.",
            "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
        },
    }
]


def ask_model(messages: list[Any]) -> Any:
    with openai.chat.completions.stream(
        model=MODEL, messages=messages, tools=SCHEMAS, stream_options={"include_usage": True}
    ) as stream:
        return stream.get_final_completion().choices[0].message


def use_tool(request: Any) -> str:
    """A failure goes back to the model, which may try something else."""
    try:
        args = json.loads(request.function.arguments)
        with hub.tool_call(request.function.name, args, id=request.id) as call:
            call.result = TOOLS[request.function.name](**args)
            return call.result
    except Exception as error:
        return f"The tool failed: {error!r}"


def answer(question: str) -> str:
    messages: list[Any] = [{"role": "user", "content": question}]
    with hub.run("openai-loop"), hub.turn(question) as turn:
        for _ in range(MOST_STEPS):
            reply = ask_model(messages)
            if not reply.tool_calls:
                turn.output = reply.content
                return reply.content
            messages.append(reply)
            messages += [
                {"role": "tool", "tool_call_id": request.id, "content": use_tool(request)}
                for request in reply.tool_calls
            ]
        raise RuntimeError(f"no answer after {MOST_STEPS} steps")


print(answer("When is high tide?"))
