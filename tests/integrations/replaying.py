"""Models that go on in any process. The prompt lists the turns, and the history says which is next.

A turn is a list of calls, each as its tool's name and its arguments. Ids repeat from run to run, as
some vendors' do. After the last turn, a model answers with all that it was told.
"""

import json

import agents
import pydantic_ai
from agents.items import ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)
from pydantic_ai.messages import TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def prompt(*turns):
    return json.dumps(turns)


def _next_calls(text, calls_made):
    """Each with its id."""
    count = 0
    for turn in json.loads(text):
        if count == calls_made:
            return [(f"call-{count + n}", *call) for n, call in enumerate(turn)]
        count += len(turn)
    return []


class LangChainModel(BaseChatModel):
    _llm_type = "replaying"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        start = max(n for n, message in enumerate(messages) if message.type == "human")
        told = [message.text for message in messages[start:] if message.type == "tool"]
        calls = _next_calls(messages[start].text, len(told))
        asked = [{"id": id, "name": name, "args": args} for id, name, args in calls]
        answer = AIMessage("" if calls else "\n".join(told), tool_calls=asked)
        return ChatResult(generations=[ChatGeneration(message=answer)])


class AgentsModel(agents.Model):
    async def get_response(self, system_instructions, input, *args, **options):
        told = [item["output"] for item in input if item.get("type") == "function_call_output"]
        output = [
            ResponseFunctionToolCall(
                type="function_call", call_id=id, name=name, arguments=json.dumps(args)
            )
            for id, name, args in _next_calls(input[0]["content"], len(told))
        ]
        text = ResponseOutputText(type="output_text", text="\n".join(told), annotations=[])
        answer = ResponseOutputMessage(
            id="m", type="message", role="assistant", status="completed", content=[text]
        )
        return ModelResponse(output or [answer], agents.Usage(), None)

    def stream_response(self, *args, **options):
        raise NotImplementedError


def pydantic_model():
    async def answer(messages, info):
        sent = [part for each in messages if each.kind == "request" for part in each.parts]
        made = sum(len(each.tool_calls) for each in messages if each.kind == "response")
        calls = [
            ToolCallPart(name, args, id) for id, name, args in _next_calls(sent[0].content, made)
        ]
        told = "\n".join(str(part.content) for part in sent[1:])
        return pydantic_ai.ModelResponse(calls or [TextPart(told)])

    return FunctionModel(answer)
