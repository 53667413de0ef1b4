"""An application's own loop around LiteLLM, whose functions were imported before `install()`."""

import asyncio
import json

from litellm import acompletion, completion, stream_chunk_builder

from hub.integrations.litellm import install
from tests.integrations.drivers.setup import ASK, SYSTEM


def request_of(setup, messages):
    model, arguments = setup.litellm()
    schema = {"type": "object", "properties": {"q": {"type": "string"}}}
    functions = [{"name": each.__name__, "parameters": schema} for each in setup.tools]
    return {
        "model": model,
        "messages": messages,
        "tools": [{"type": "function", "function": each} for each in functions] or None,
        "temperature": None if setup.model.startswith("gpt-5") else 0.5,
        "extra_headers": {"x-key": "secret"},
        "stream": setup.stream,
        **arguments,
    }


async def _ask(request):
    answer = await acompletion(**request)
    return stream_chunk_builder([each async for each in answer]) if request["stream"] else answer


def _ask_sync(request):
    answer = completion(**request)
    return stream_chunk_builder(list(answer)) if request["stream"] else answer


async def run(setup, ask=_ask):
    install(setup.client)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": ASK}]
    tools = {each.__name__: setup.client.tool(each) for each in setup.tools}
    async with setup.client.run(setup.name):
        while True:
            said = (await ask(request_of(setup, list(messages)))).choices[0].message
            if not said.tool_calls:
                return said.content
            messages.append(said.model_dump())
            for call in said.tool_calls:
                result = tools[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def run_sync(setup):
    return await run(setup, lambda request: asyncio.to_thread(_ask_sync, request))
