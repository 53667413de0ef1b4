"""Tokens: the hot path. One costs two list appends, and never a timer, a row or a send."""

from hub.engine import call_rules
from hub.engine.changes import Streamed
from hub.engine.state import LlmCall, Run, Text
from hub.engine.world import World
from hub.wire.clean import cut_mark
from hub.wire.decode import whole_characters
from hub.wire.events import Meta, SplitToken, Token, TokenPayload
from hub.wire.live import partial_tail

# History merges a call's tokens into one event for about this long, or this many.
_CHUNK_MS = 1000
_CHUNK_TOKENS = 1000
# A longer token starts a new chunk, which bounds a chunk's size.
_LONG_TOKEN = 256
_REPLACEMENT = "\ufffd"


def add_token(
    world: World, run: Run, call: LlmCall, token: TokenPayload, at: int, wall: float | None
) -> None:
    content, thinking, chunk = token.content, token.thinking, call.chunk
    if call.half is not None and content:
        content, call.half = _REPLACEMENT + content, None
    if chunk and (
        thinking is not call.chunk_thinking
        or len(chunk) >= _CHUNK_TOKENS
        or len(content) > _LONG_TOKEN
        or (at - call.chunk_at >= _CHUNK_MS and _between_words(chunk[-1], content))
    ):
        _save_chunk(world, run, call)
    if not chunk:
        call.chunk_thinking, call.chunk_at, call.chunk_wall = thinking, at, wall
        call.chunk_after = call.tokens
        if call.key not in run.streaming:
            run.streaming.append(call.key)
    chunk.append(content)
    call.tokens += token.count
    call.last_token_at = at
    if call.first_token_ms is None or call.stalled:
        _note_first_sign(world, run, call, at, wall)
    streamed = world.changes.streamed.get(call.serial)
    if streamed is None:
        streamed = world.changes.streamed[call.serial] = Streamed(run, call, [], [])
    (streamed.thinking if thinking else streamed.text).append(content)


def _between_words(before: str, after: str) -> bool:
    """Chunks end here, so that a credential is masked whole."""
    return after[:1].isspace() or before[-1:].isspace()


def add_split_token(world: World, run: Run, call: LlmCall, event: SplitToken, at: int) -> None:
    halves = "".join(chr(half) for half in (call.half, event.leading_half) if half is not None)
    token = event.payload
    joined = TokenPayload(whole_characters(halves) + token.content, token.thinking, token.count)
    call.half = None
    add_token(world, run, call, joined, at, event.meta.wall_clock_ms)
    call.half = event.trailing_half


def as_whole_token(event: SplitToken) -> Token:
    """For history, when there is no call to hold a half for."""
    before = _REPLACEMENT * (event.leading_half is not None)
    after = _REPLACEMENT * (event.trailing_half is not None)
    token = event.payload
    return Token(event.meta, TokenPayload(before + token.content + after, token.thinking))


def _note_first_sign(world: World, run: Run, call: LlmCall, at: int, wall: float | None) -> None:
    if call.first_token_ms is None:
        start = call.start
        waited = at - start.at if wall is None or start.wall is None else wall - start.wall
        call.first_token_ms = max(0, waited)
    if call.stalled:
        call.stalled = False
        call_rules.resolve_call(world, run, call, "resumed")
    call_rules.watch_llm(world, run, call)


def save_chunks(world: World, run: Run) -> None:
    """Move the run's pending tokens into its history, ahead of whatever comes next."""
    for key in run.streaming:
        if (call := run.llm.get(key)) is not None and call.chunk:
            _save_chunk(world, run, call)
    run.streaming.clear()


def chunk_event(run: Run, call: LlmCall) -> Token:
    meta = Meta(
        run.run_id, branch=call.branch, runtime_stage_id=call.stage, wall_clock_ms=call.chunk_wall
    )
    count = min(call.tokens - call.chunk_after, 2**48)
    return Token(meta, TokenPayload("".join(call.chunk), call.chunk_thinking, count))


def _save_chunk(world: World, run: Run, call: LlmCall) -> None:
    event = chunk_event(run, call)
    if (masked := world.redactor.text(event.payload.content)) != event.payload.content:
        event.payload.content = masked
        # Viewers have had the pieces, so they get the call again, whole.
        world.touch(run, call)
    world.remember(run, call.chunk_at, event)
    text = call.thought if call.chunk_thinking else call.text
    _extend(text, event.payload.content, world.state.policy.limits.value_bytes)
    call.chunk.clear()


def seal(world: World, call: LlmCall) -> None:
    """Mask what only the whole text shows to be a credential."""
    for text in (call.text, call.thought):
        if len(text.head) > 1:
            text.head = [world.redactor.text("".join(text.head))]


def _extend(text: Text, more: str, limit: int) -> None:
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
    return "".join(call.chunk) if call.chunk_thinking is thinking else ""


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
    return "".join(text.head) + _pending(call, thinking) + _REPLACEMENT * stray
