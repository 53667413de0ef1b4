"""Runs and calls as the attributes of OpenTelemetry's GenAI conventions.

What those have no name for goes under `livehub.`. Cost and labels take the names that most
backends read. Structured values are JSON text, since few backends take nested attributes.
"""

from typing import Any

from hub.parsing.decode import Json, as_object, as_text, objects_in
from hub.wire.history import LlmSpan, RunDetail, ToolSpan

_PARAMETERS = (
    *("temperature", "top_p", "top_k", "max_tokens"),
    *("frequency_penalty", "presence_penalty", "seed"),
)
# The conventions' names for providers, where the hub's integrations have another.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "bedrock": "aws.bedrock",
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gen_ai",
    "google_genai": "gcp.gen_ai",
    "gemini": "gcp.gemini",
    "google_gla": "gcp.gemini",
    "google_vertex": "gcp.vertex_ai",
    "google_vertexai": "gcp.vertex_ai",
    "vertex_ai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "mistralai": "mistral_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
    "x_ai": "x_ai",
}
# Backends refuse large requests, and every call repeats its conversation.
_MAX_MESSAGES_BYTES = 1024 * 1024


def of_run(run: RunDetail, content: bool) -> Json:
    found = {
        **_shared(run, "invoke_agent"),
        **{f"metadata.{name}": value for name, value in run.labels.items()},
        "livehub.id": run.id,
        "livehub.run_id": run.run_id,
        "livehub.name": run.name,
        "livehub.status": run.status,
    }
    if content:
        prompts = [_message("user", turn.user_prompt) for turn in run.turns if turn.user_prompt]
        answers = [turn.final_content for turn in run.turns if turn.final_content]
        answers = answers or [c.content for c in run.calls if isinstance(c, LlmSpan) and c.content]
        found["gen_ai.input.messages"] = prompts or None
        found["gen_ai.output.messages"] = [_answer(answers[-1], None, None)] if answers else None
        found["livehub.outcome"] = run.outcome
    return found


def of_tool_call(run: RunDetail, call: ToolSpan, content: bool) -> Json:
    return {
        **_shared(run, "execute_tool"),
        "gen_ai.tool.name": call.tool_name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.tool_call_id,
        "gen_ai.tool.call.arguments": _text(call.args) if content else None,
        "gen_ai.tool.call.result": _text(call.result) if content else None,
    }


def of_model_call(run: RunDetail, call: LlmSpan, content: bool, input: Json) -> Json:
    usage, parameters = call.usage, as_object(input.get("parameters"))
    found = {
        **_shared(run, "chat"),
        "gen_ai.provider.name": _PROVIDERS.get(
            (call.provider or "").replace("-", "_"), call.provider
        ),
        "gen_ai.request.model": call.requested_model or call.model,
        "gen_ai.response.model": call.model,
        "gen_ai.response.finish_reasons": call.stop_reason and (call.stop_reason,),
        "gen_ai.usage.cost": call.cost_usd,
        "operation.cost": call.cost_usd,
        "livehub.cost_partial": call.cost_partial or None,
        **{f"gen_ai.request.{name}": parameters.get(name) for name in _PARAMETERS},
    }
    if usage is not None:
        found |= {
            "gen_ai.usage.input_tokens": usage.input,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write or None,
            "gen_ai.usage.reasoning.output_tokens": usage.thinking or None,
            "gen_ai.usage.audio.input_tokens": usage.input_audio or None,
            "gen_ai.usage.audio.output_tokens": usage.output_audio or None,
            "livehub.usage.cache_write_1h.input_tokens": usage.cache_write_1h or None,
            "livehub.usage.web_searches": usage.web_searches or None,
        }
    if content:
        answer = _answer(call.content, call.tool_calls, call.stop_reason)
        found |= {
            "gen_ai.system_instructions": _parts(input.get("system")) or None,
            "gen_ai.input.messages": _sent_messages(input.get("messages")) or None,
            "gen_ai.tool.definitions": [
                _tool_definition(tool) for tool in objects_in(input.get("tools"))
            ]
            or None,
            "gen_ai.output.messages": [answer] if answer["parts"] else None,
        }
    return found


def _shared(run: RunDetail, operation: str) -> Json:
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.name": run.agent,
        # Tells apart the calls of two runs of one agent in a trace, before their own spans come.
        "gen_ai.agent.call.id": run.id,
        "gen_ai.conversation.id": run.session_id,
    }


def _tool_definition(tool: Json) -> Json:
    """The conventions want a type and a name, side by side."""
    fields = as_object(tool.get("function")) or tool
    kind = tool.get("type") or "function"
    return {"name": kind, **fields, "type": kind}


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _sent_messages(sent: Any) -> list[Json]:
    """The latest that fit, after a mark for the rest."""
    messages = sent if isinstance(sent, list) else [sent] if sent else []
    kept: list[Json] = []
    room = _MAX_MESSAGES_BYTES
    for message in reversed(messages):
        room -= len(as_text(message))
        if room < 0:
            kept.append(_message("cut", f"[cut: {len(messages) - len(kept)} messages]"))
            break
        kept.append(_sent_message(message))
    return kept[::-1]


def _sent_message(message: Any) -> Json:
    if not isinstance(message, dict) or "role" not in message:
        return _message("user", as_text(message))
    if (call_id := message.get("toolCallId")) is not None:
        part = {"type": "tool_call_response", "id": call_id, "response": message.get("content")}
        return {"role": message["role"], "parts": [part]}
    return _message(message["role"], message.get("content"), message.get("toolCalls"))


def _answer(text: str, tool_calls: Any, stop_reason: str | None) -> Json:
    return {**_message("assistant", text, tool_calls), "finish_reason": stop_reason or "stop"}


def _message(role: Any, content: Any, tool_calls: Any = None) -> Json:
    calls = [
        {"type": "tool_call", "id": c.get("id"), "name": c.get("name"), "arguments": c.get("args")}
        for c in objects_in(tool_calls)
    ]
    return {"role": role, "parts": _parts(content) + calls}


def _parts(content: Any) -> list[Json]:
    given = content if isinstance(content, list) else [content]
    return [_part(part) for part in given if part not in (None, "")]


def _part(part: Any) -> Json:
    if not isinstance(part, dict) or "type" not in part:
        return {"type": "text", "content": as_text(part)}
    return {"type": "text", "content": part["text"]} if "text" in part else part
