"""Tokens: the hot path. One costs two appends, and never a timer, a row or a send.

A token goes to viewers as it is. For history, a call's tokens gather in a chunk, which becomes one
`token` event. Any other event of the run saves the chunk first, so history keeps the true order.
"""

from hub.engine.changes import StreamedText
from hub.engine.context import FoldContext
from hub.engine.state import LlmCall, Run
from hub.engine.text import REPLACEMENT, extend
from hub.wire.decode import whole_characters
from hub.wire.events import Meta, SplitToken, Token, TokenPayload

# History merges a call's tokens into one event for about this long, or this many.
_CHUNK_MS = 1000
_CHUNK_TOKENS = 1000
# A longer token starts a new chunk, which bounds a chunk's size.
_LONG_TOKEN = 256


def add_token(
    ctx: FoldContext, run: Run, call: LlmCall, token: TokenPayload, at: int, wall: float | None
) -> None:
    content, thinking, chunk = token.content, token.thinking, call.chunk
    if call.half is not None and content:
        content, call.half = REPLACEMENT + content, None
    if chunk and (
        thinking is not call.chunk_thinking
        or len(chunk) >= _CHUNK_TOKENS
        or call.tokens - call.chunk_after >= 2 * _CHUNK_TOKENS
        or (
            (at - call.chunk_at + call.chunk_early_ms >= _CHUNK_MS or len(content) > _LONG_TOKEN)
            and (_between_words(chunk[-1], content) or len(content) > _LONG_TOKEN * token.count)
        )
    ):
        _save_chunk(ctx, run, call)
    if not chunk:
        call.chunk_thinking, call.chunk_at, call.chunk_wall = thinking, at, wall
        call.chunk_after = call.tokens
        call.chunk_early_ms = call.serial % (ctx.state.policy.chunk_stagger + 1)
        if call.key not in run.streaming:
            run.streaming.append(call.key)
    chunk.append(content)
    call.tokens += token.count
    if at > call.last_token_at:
        call.last_token_at = at
    if call.first_token_ms is None or run.alerts:
        _note_output(ctx, run, call, at, wall)
    all_streamed = ctx.tracker.changes.streamed
    if (streamed := all_streamed.get(call.serial)) is None:
        streamed = all_streamed[call.serial] = StreamedText(ctx.runs.refs[run.n], call.n, "", "", 0)
    if thinking:
        streamed.thinking += content
    else:
        streamed.text += content
    streamed.tokens = call.tokens


def _between_words(before: str, after: str) -> bool:
    """Chunks end here, so that a credential is masked whole."""
    return after[:1].isspace() or before[-1:].isspace()


def add_any_token(
    ctx: FoldContext, run: Run, call: LlmCall, event: Token | SplitToken, at: int
) -> None:
    if isinstance(event, Token):
        add_token(ctx, run, call, event.payload, at, event.meta.wall_clock_ms)
        return
    halves = "".join(chr(half) for half in (call.half, event.leading_half) if half is not None)
    token = event.payload
    joined = TokenPayload(whole_characters(halves) + token.content, token.thinking, token.count)
    call.half = None
    add_token(ctx, run, call, joined, at, event.meta.wall_clock_ms)
    call.half = event.trailing_half


def as_whole_token(event: SplitToken) -> Token:
    """For history, when there is no call to hold a half for."""
    before = REPLACEMENT * (event.leading_half is not None)
    after = REPLACEMENT * (event.trailing_half is not None)
    token = event.payload
    return Token(
        event.meta, TokenPayload(before + token.content + after, token.thinking, token.count)
    )


def _note_output(ctx: FoldContext, run: Run, call: LlmCall, at: int, wall: float | None) -> None:
    if call.first_token_ms is None:
        start = call.start
        waited = at - start.at if wall is None or start.wall is None else wall - start.wall
        call.first_token_ms = max(0, waited)
    ctx.rules.on_output(run, call)
    ctx.rules.arm_call(run, call)


def save_chunks(ctx: FoldContext, run: Run) -> None:
    """Move the run's pending tokens into its history, ahead of whatever comes next."""
    for key in run.streaming:
        if (call := run.llm.get(key)) is not None and call.chunk:
            _save_chunk(ctx, run, call)
    run.streaming.clear()


def chunk_event(run: Run, call: LlmCall) -> Token:
    meta = Meta(
        run.run_id, branch=call.branch, runtime_stage_id=call.stage, wall_clock_ms=call.chunk_wall
    )
    count = min(call.tokens - call.chunk_after, 2**48)
    return Token(meta, TokenPayload("".join(call.chunk), call.chunk_thinking, count))


def _save_chunk(ctx: FoldContext, run: Run, call: LlmCall) -> None:
    event = chunk_event(run, call)
    if (masked := ctx.redactor.joined(call.chunk)) != event.payload.content:
        event.payload.content = masked
        # Viewers have had the pieces, so they get the call again, whole.
        ctx.tracker.mark(run, call)
    ctx.tracker.add_event(run, call.chunk_at, event)
    text = call.thought if call.chunk_thinking else call.text
    extend(text, event.payload.content, ctx.state.policy.limits.value_bytes)
    call.chunk.clear()


def seal(ctx: FoldContext, call: LlmCall) -> None:
    """Mask what only the whole text shows to be a credential."""
    for text in (call.text, call.thought):
        if len(text.head) > 1:
            text.head = [ctx.redactor.text("".join(text.head))]
