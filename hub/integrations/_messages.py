"""Reads prompts, answers and tokens out of chat messages, as dicts or as LangChain's objects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hub.client.integration import guarded

# The events of OpenAI's Responses API that bring text, and whether that is thinking.
RESPONSES_TEXT_EVENTS = {
    "response.output_text.delta": False,
    "response.refusal.delta": False,
    "response.reasoning_text.delta": True,
    "response.reasoning_summary_text.delta": True,
}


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
    if hasattr(value, "type") and hasattr(value, "text"):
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
        thought = message.additional_kwargs.get("reasoning_content")
        if isinstance(thought, str):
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
            if block.get("type") == "reasoning":
                yield from ((text, True) for text, _ in pieces(block.get("summary")))
