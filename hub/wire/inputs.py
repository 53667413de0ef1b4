"""What a model was sent.

An input is an object. Each item of its `messages` is a value of its own, and so is each of its
other fields, here called parts: `system`, `tools` and `parameters`.
"""

from typing import Any

from hub.wire.base import InvalidInputError
from hub.wire.events import InputRef

Input = dict[str, Any]

MAX_MESSAGES = 10_000
MAX_PARTS = 32


def as_input(value: Any) -> Input:
    """Any value as an input of at most `MAX_MESSAGES`. A bare list or text is its messages."""
    if not isinstance(value, dict):
        bare = value if isinstance(value, list) else [{"role": "user", "content": value}]
        value = {"messages": bare}
    messages = value.get("messages")
    if isinstance(messages, list) and len(messages) > MAX_MESSAGES:
        mark = {"role": "cut", "content": f"[cut: {len(messages) - MAX_MESSAGES + 1} messages]"}
        value = {**value, "messages": [messages[0], mark, *messages[2 - MAX_MESSAGES :]]}
    return {name: part for name, part in value.items() if part is not None}


def split_input(input: Input) -> tuple[Input, list[Any] | None]:
    """Its parts, and its messages if it has a list of them."""
    if isinstance(input.get("messages"), list):
        return {k: v for k, v in input.items() if k != "messages"}, input["messages"]
    return input, None


def check_input(input: Input, ref: InputRef | None) -> None:
    """Refuse an input that could not be put together, whatever its base holds."""
    parts, messages = split_input(input)
    if len(parts) + len(ref.parts if ref else ()) > MAX_PARTS:
        raise InvalidInputError(f"payload.input has more than {MAX_PARTS} fields")
    if ref is None:
        return
    if ref.base is None and (ref.parts or ref.ranges):
        raise InvalidInputError("payload.inputRef.base is required with parts or ranges")
    end = reused = 0
    for at, _, count in ref.ranges:
        if at < end or at - reused > len(messages or ()):
            raise InvalidInputError(
                "payload.inputRef.ranges must be in order, and leave just the places that "
                "input.messages fills"
            )
        end, reused = at + count, reused + count
    if reused + len(messages or ()) > MAX_MESSAGES:
        raise InvalidInputError(f"payload.inputRef gives more than {MAX_MESSAGES:,} messages")
