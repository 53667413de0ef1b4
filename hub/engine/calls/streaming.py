"""Tokens: the hot path. One never costs a timer, a row or a send.

A call's text is masked here, where all of its tokens meet, whichever socket, request or hub they
came by. Text that may be part of a credential is held back in the call's state, so it survives a
restart, and follows when the next token settles it or the call closes. It counts as output at once.

All other text goes straight to viewers. For history, it gathers in a chunk, which becomes one
`token` event. Any other event of the run saves the chunk first, so history keeps the true order.
"""

from msgspec.structs import replace

from hub.engine.calls.text import REPLACEMENT, extend
from hub.engine.changes import StreamedText
from hub.engine.context import FoldContext
from hub.engine.state import LlmCall, Run, Stray, join_key
from hub.ingest.masking.redact import MASK
from hub.ingest.masking.streams import Stream, feed, flush
from hub.parsing.decode import whole_characters
from hub.wire.base import MAX_NUMBER
from hub.wire.events import Meta, SplitToken, Token, TokenPayload

# History merges a call's tokens into one event for about this long, or this many.
CHUNK_MS = 1000
_CHUNK_TOKENS = 1000
# Calls that began together save their chunks up to this far apart, which spreads the work.
_STAGGER_MS = 250
# A longer token starts a new chunk, which bounds a chunk's size.
_LONG_TOKEN = 256
_MAX_STRAYS = 100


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
            (at - call.chunk_at + call.chunk_early_ms >= CHUNK_MS or len(content) > _LONG_TOKEN)
            and (_between_words(chunk[-1], content) or len(content) > _LONG_TOKEN * token.count)
        )
    ):
        _save_chunk(ctx, run, call)
    if not call.tokens:
        call.masked = not ctx.state.replays_old_entry
    shown = content
    if call.masked and ctx.redactor.enabled:
        stream = call.thought_stream if thinking else call.text_stream
        previewed = stream.preview
        content = feed(ctx.redactor, stream, shown)
        if content is not shown or previewed:
            shown = _noting_masks(ctx, content, shown) + stream.preview
            if not shown.startswith(previewed):
                # The letter did begin a key, so viewers get the call again, whole.
                ctx.tracker.mark(run, call)
            shown = shown.removeprefix(previewed)
    if not chunk:
        _start_chunk(ctx, run, call, thinking, at, wall)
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
        streamed.thinking += shown
    else:
        streamed.text += shown
    streamed.tokens = call.tokens


def _start_chunk(
    ctx: FoldContext, run: Run, call: LlmCall, thinking: bool, at: int, wall: float | None
) -> None:
    call.chunk_thinking, call.chunk_at, call.chunk_wall = thinking, at, wall
    call.chunk_after = call.tokens
    # Format 1 had no stagger, and a replay must cut the text where the log's writer did.
    call.chunk_early_ms = call.serial % (_STAGGER_MS + 1) if ctx.state.entry_version > 1 else 0
    if call.key not in run.streaming:
        run.streaming.append(call.key)


def _noting_masks(ctx: FoldContext, shown: str, given: str = "") -> str:
    """The log has the pieces of what was just masked, so ask for it to be emptied."""
    if shown.count(MASK) > given.count(MASK):
        ctx.tracker.changes.secret_in_log = True
    return shown


def _between_words(before: str, after: str) -> bool:
    """Chunks end here, so that history keeps words whole."""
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


def without_call(ctx: FoldContext, run: Run, event: Token | SplitToken) -> Token:
    """For history, a token that belongs to no open call. Those in a row are masked as one text."""
    meta, payload = event.meta, event.payload
    if isinstance(event, SplitToken):
        # There is no call to hold a half for.
        before = REPLACEMENT * (event.leading_half is not None)
        after = REPLACEMENT * (event.trailing_half is not None)
        payload = TokenPayload(before + payload.content + after, payload.thinking, payload.count)
    if ctx.state.replays_old_entry or not ctx.redactor.enabled:
        return Token(meta, payload)
    key = join_key(meta.branch, join_key(meta.runtime_stage_id, str(payload.thinking)))
    stray = run.strays.get(key) or Stray(meta, payload.thinking, Stream())
    content = feed(ctx.redactor, stray.stream, payload.content)
    if run.end is None and (key in run.strays or len(run.strays) < _MAX_STRAYS):
        run.strays[key] = stray
    else:
        content += flush(ctx.redactor, stray.stream)
    return Token(meta, replace(payload, content=_noting_masks(ctx, content, payload.content)))


def _note_output(ctx: FoldContext, run: Run, call: LlmCall, at: int, wall: float | None) -> None:
    if call.first_token_ms is None:
        start = call.start
        waited = at - start.at if wall is None or start.wall is None else wall - start.wall
        call.first_token_ms = max(0, waited)
    ctx.rules.on_output(run, call)
    ctx.rules.arm_call(run, call)


def save_chunks(ctx: FoldContext, run: Run, *, keep_strays: bool = False) -> None:
    """Move the run's pending tokens into its history, ahead of whatever comes next."""
    for key in run.streaming:
        if (call := run.llm.get(key)) is not None and call.chunk:
            _save_chunk(ctx, run, call)
    run.streaming.clear()
    if run.strays and not keep_strays:
        for stray in run.strays.values():
            if rest := _noting_masks(ctx, flush(ctx.redactor, stray.stream)):
                event = Token(stray.meta, TokenPayload(rest, stray.thinking, 0))
                ctx.tracker.add_event(run, run.last.at, event)
        run.strays.clear()


def chunk_event(run: Run, call: LlmCall) -> Token:
    meta = Meta(
        run.run_id, branch=call.branch, runtime_stage_id=call.stage, wall_clock_ms=call.chunk_wall
    )
    count = min(call.tokens - call.chunk_after, MAX_NUMBER)
    return Token(meta, TokenPayload("".join(call.chunk), call.chunk_thinking, count))


def _save_chunk(ctx: FoldContext, run: Run, call: LlmCall) -> None:
    event = chunk_event(run, call)
    if not call.masked:
        event.payload.content = ctx.redactor.text(event.payload.content)
    ctx.tracker.add_event(run, call.chunk_at, event)
    text = call.thought if call.chunk_thinking else call.text
    extend(text, event.payload.content, ctx.state.policy.limits.value_bytes)
    call.chunk.clear()


def save_all(ctx: FoldContext, run: Run) -> None:
    """The run is about to end, so held text too goes into history, ahead of its last event."""
    save_chunks(ctx, run)
    for call in run.llm.values():
        _save_held(ctx, run, call)


def _save_held(ctx: FoldContext, run: Run, call: LlmCall) -> None:
    for thinking, stream in ((True, call.thought_stream), (False, call.text_stream)):
        if rest := _noting_masks(ctx, flush(ctx.redactor, stream)):
            if call.chunk:
                _save_chunk(ctx, run, call)
            _start_chunk(ctx, run, call, thinking, call.last_token_at, None)
            call.chunk.append(rest)
            _save_chunk(ctx, run, call)
            ctx.tracker.mark(run, call)


def seal(ctx: FoldContext, run: Run, call: LlmCall) -> None:
    """The call has closed, so what was held back is now known for what it is."""
    # A call that streamed nothing has nothing to settle.
    if not (call.masked or call.text.head or call.thought.head):
        return
    _save_held(ctx, run, call)
    call.text_stream, call.thought_stream = Stream(), Stream()
    for text in (call.text, call.thought):
        if len(text.head) > 1:
            whole = "".join(text.head)
            text.head = [whole if call.masked else ctx.redactor.text(whole)]
