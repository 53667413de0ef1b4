"""The text that a model call has streamed, within the limit on a value."""

from hub.engine.state import LlmCall, Text
from hub.ingest.clean import cut_mark
from hub.wire.live import partial_tail

# Stands for half a character whose other half never came.
REPLACEMENT = "\ufffd"


def extend(text: Text, more: str, limit: int) -> None:
    data = more.encode()
    text.total_bytes += len(data)
    if text.tail is not None:
        text.tail = partial_tail(text.tail + more)
        return
    if text.total_bytes > limit:
        text.tail = partial_tail("".join(text.head) + more)
        more = data[: max(0, limit - text.head_bytes)].decode(errors="ignore")
    text.head.append(more)
    text.head_bytes += len(data)


def _pending(call: LlmCall, thinking: bool) -> str:
    stream = call.thought_stream if thinking else call.text_stream
    return ("".join(call.chunk) if call.chunk_thinking is thinking else "") + stream.preview


def partial(call: LlmCall, *, thinking: bool = False) -> str:
    text = call.thought if thinking else call.text
    saved = "".join(text.head) if text.tail is None else text.tail
    return partial_tail(saved + _pending(call, thinking))


def full_text(call: LlmCall, *, thinking: bool = False) -> str:
    """The text from its start, up to the limit on a value."""
    text = call.thought if thinking else call.text
    if text.tail is not None:
        return "".join(text.head) + cut_mark(text.total_bytes)
    stray = call.half is not None and call.end is not None and call.chunk_thinking is thinking
    return "".join(text.head) + _pending(call, thinking) + REPLACEMENT * stray
