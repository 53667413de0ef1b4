"""One agent in each framework, whose model is a list of turns. Nothing here uses a network.

A turn is a list of calls, each as its id, its tool's name and its arguments in JSON. Each function
runs the turns, and returns what the model was told of its calls.
"""

import asyncio
import json

import agents
import pydantic_ai
from agents.items import ModelResponse
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call
from langchain_core.tools import BaseTool, tool
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)
from pydantic_ai.messages import RetryPromptPart, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from hub.integrations import openai_agents
from hub.integrations.langchain import LivehubHandler, LivehubMiddleware
from hub.integrations.pydantic_ai import Livehub


class ChatModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def _ai_message(turn):
    calls, invalid = [], []
    for id, name, text in turn:
        try:
            calls.append({"id": id, "name": name, "args": {**json.loads(text)}})
        except (ValueError, TypeError):
            asked = {"id": id, "function": {"name": name, "arguments": text}}
            invalid.append(make_invalid_tool_call(asked, "not an object"))
    return AIMessage("", tool_calls=calls, invalid_tool_calls=invalid)


def langchain_agent(client, tools, turns, approve, before=(), after=(), **options):
    model = ChatModel(messages=iter([*map(_ai_message, turns), AIMessage("done")]))
    made = [t if isinstance(t, BaseTool | dict) else tool(t, description="-") for t in tools]
    middleware = [*before, LivehubMiddleware(approve=approve), *after]
    agent = create_agent(model, made, middleware=middleware, name="tester", **options)
    return agent.with_config(callbacks=[LivehubHandler(client)])


def _told(state):
    return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]


async def langchain(*args, **options):
    return _told(await langchain_agent(*args, **options).ainvoke({"messages": "Go"}))


async def langchain_sync(*args, **options):
    agent = langchain_agent(*args, **options)
    return _told(await asyncio.to_thread(agent.invoke, {"messages": "Go"}))


class AgentsModel(agents.Model):
    def __init__(self, turns=()):
        self.turns, self.inputs = iter(turns), []

    async def get_response(self, system_instructions, input, *args, **options):
        self.inputs.append(input)
        output = [
            ResponseFunctionToolCall(type="function_call", call_id=id, name=name, arguments=text)
            for id, name, text in next(self.turns, ())
        ]
        text = ResponseOutputText(type="output_text", text="done", annotations=[])
        done = ResponseOutputMessage(
            id="m", type="message", role="assistant", status="completed", content=[text]
        )
        return ModelResponse(output or [done], agents.Usage(), None)

    def stream_response(self, *args, **options):
        raise NotImplementedError


async def run_agents(client, tools, turns, **options):
    openai_agents.install(client)
    agent = agents.Agent(name="tester", model=AgentsModel(turns), tools=tools, **options)
    return await agents.Runner.run(agent, "Go")


def outputs(result):
    return [str(item.output) for item in result.new_items if item.type == "tool_call_output_item"]


async def agents_sdk(client, tools, turns, approve):
    def guarded(function):
        made, name = agents.function_tool(function, strict_mode=False), function.__name__
        if callable(approve):
            return openai_agents.controlled(made, approve=lambda args: approve(name, args))
        return openai_agents.controlled(made, approve=name in approve)

    return outputs(await run_agents(client, list(map(guarded, tools)), turns))


def pydantic_agent(client, tools, turns, approve, before=(), after=(), **options):
    turns = iter(turns)

    def answer(messages, info):
        parts = [ToolCallPart(name, text, id) for id, name, text in next(turns, ())]
        return pydantic_ai.ModelResponse(parts or [TextPart("done")])

    capabilities = [*before, Livehub(client, approve=approve), *after]
    options = {"name": "tester", "retries": 20, "model": FunctionModel(answer), **options}
    return pydantic_ai.Agent(tools=tools, capabilities=capabilities, **options)


async def pydantic(*args, **options):
    result = await pydantic_agent(*args, **options).run("Go")
    parts = (part for message in result.all_messages() for part in message.parts)
    return [str(p.content) for p in parts if isinstance(p, ToolReturnPart | RetryPromptPart)]


async def pydantic_output(client, tools, turns, approve):
    """Each function is an output tool, so the run ends with the first that runs."""
    made = [pydantic_ai.ToolOutput(each, name=each.__name__) for each in tools]
    return await pydantic(client, [], turns, approve, output_type=[*made, str])
