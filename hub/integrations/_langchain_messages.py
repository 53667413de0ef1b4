"""Reads prompts, answers, tokens and usage out of LangChain's many shapes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from hub.client import ModelCall
from hub.client.integration import guarded, preview


def is_resumption(inputs: Any) -> bool:
    """LangGraph goes on from a checkpoint when it is given a `Command`, or nothing."""
    return inputs is None or type(inputs).__name__ == "Command"


@guarded
def prompt(inputs: Any) -> str | None:
    return _last_text(inputs, ("messages", "input", "question", "query"), ("human", "user"))


@guarded
def answer(outputs: Any) -> str | None:
    return _last_text(
        outputs, ("messages", "output", "answer"), ("ai", "assistant", "AIMessageChunk")
    )


def _last_text(value: Any, keys: Sequence[str], roles: Sequence[str]) -> str | None:
    if isinstance(value, str):
        return value or None
    if isinstance(value, BaseMessage):
        return str(value.text) if value.type in roles else None
    if isinstance(value, Mapping):
        if "role" in value:
            return _text(value.get("content")) if value["role"] in roles else None
        return next((_last_text(value[key], keys, roles) for key in keys if key in value), None)
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):
        return _text(value[1]) if value[0] in roles else None
    if isinstance(value, list | tuple):
        return next(filter(None, (_last_text(item, keys, roles) for item in reversed(value))), None)
    return None


def _text(content: Any) -> str:
    return "".join(text for text, thinking in pieces(content) if not thinking)


def pieces(content: Any, chunk: Any = None) -> Iterator[tuple[str, bool]]:
    """Each text in a token or a message's content, and whether it is thinking."""
    message = getattr(chunk, "message", None)
    if message is not None:
        if isinstance(thought := message.additional_kwargs.get("reasoning_content"), str):
            yield thought, True
        # Some models pass only the text of their blocks as the token.
        content = message.content or content
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, str):
            yield block, False
        elif isinstance(block, Mapping):
            for key in ("text", "thinking", "reasoning"):
                if isinstance(block.get(key), str):
                    yield block[key], key != "text"


def question(interrupts: Any) -> str:
    """What a paused graph is asking."""
    values = [getattr(interrupt, "value", interrupt) for interrupt in interrupts]
    if not values:
        return "paused at a breakpoint"
    if all(isinstance(value, str) for value in values):
        return "; ".join(values)
    first = values[0]
    if isinstance(first, Mapping) and (actions := first.get("action_requests")):
        return f"approve {', '.join(str(action.get('name')) for action in actions)}"
    return preview(first)


@guarded
def fill_in(call: ModelCall, response: LLMResult) -> None:
    generation = response.generations[0][0]
    call.output = generation.text or None
    message = getattr(generation, "message", None)
    details = {**(generation.generation_info or {}), **getattr(message, "response_metadata", {})}
    call.stop_reason = details.get("finish_reason") or details.get("stop_reason")
    if usage := getattr(message, "usage_metadata", None):
        cached = usage.get("input_token_details") or {}
        call.usage(
            input=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            cache_read=cached.get("cache_read"),
            cache_write=cached.get("cache_creation"),
            thinking=(usage.get("output_token_details") or {}).get("reasoning"),
        )
    elif usage := (response.llm_output or {}).get("token_usage"):
        call.usage(input=usage.get("prompt_tokens"), output=usage.get("completion_tokens"))
