"""A model call: its input, its tokens and its end."""

import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from hub.client._encoding.events import Json, as_id, to_json
from hub.client._encoding.tokens import encode_half_characters, token_templates
from hub.client._reporting.boundaries import Call, RunContext, as_amount, error_text

ModelInput = Mapping[str, Any] | Callable[[], Mapping[str, Any] | None]

_PROGRESS_INTERVAL = 0.25
_MAX_RECENT_MODEL_CALLS = 64

# Weak, so that a context does not keep a discarded client's thread alive.
recent_model_calls: ContextVar[tuple["weakref.ref[ModelCall]", ...]] = ContextVar(
    "hub.client.model_calls", default=()
)


def model_calls_in_context() -> list["ModelCall"]:
    """The open model calls that this thread or task has opened, oldest first."""
    calls = (reference() for reference in recent_model_calls.get())
    return [call for call in calls if call and not (call._ended or call._context.ended)]


class ModelCall(Call):
    """One request to a model. `output` defaults to the text of its tokens.

    Set `model` and `provider` if another answered than was asked, and `tool_calls` to the calls
    that it asked for, as `[{"id", "name", "args"}]`.
    """

    output: str | None = None
    stop_reason: str | None = None
    # The vendor's id for its response. With it, a span of the same request is not counted again.
    response_id: str | None = None
    cost_usd: float | None = None
    # Whether `update_cost` may follow its end.
    provisional: bool = False
    tool_calls: Sequence[Any] | None = None
    _kind = "model"
    _usage: Json | None = None
    _tier: str | None = None
    _other_fees = False
    _request_sent = False
    _next_progress_at = 0.0

    def __init__(
        self,
        context: RunContext,
        model: str | None,
        provider: str | None,
        input: ModelInput | None = None,
        branch: str | None = None,
    ) -> None:
        super().__init__(context)
        self.model, self.provider = model, provider
        self._sender = context.sender
        self._content = context.emitter.content
        number = next(context.model_call_numbers)
        self._meta = {**context.meta, "runtimeStageId": str(number)}
        if branch:
            self._meta["branch"] = branch
        self._text_token, self._thinking_token = token_templates(self._meta)
        self._pieces: list[str] = []
        self._asked = {"model": as_id(model), "provider": as_id(provider)}
        self._name = self._asked["model"] or ""
        payload = {**self._asked, "iteration": number, "input": self._read_input(input)}
        self._start = context.emitter.send(context.sender, "llm_start", payload, self._meta)
        context.open_work.add(self)
        recent = (*model_calls_in_context()[-_MAX_RECENT_MODEL_CALLS:], self)
        recent_model_calls.set(tuple(map(weakref.ref, recent)))

    def _read_input(self, input: ModelInput | None) -> Mapping[str, Any] | None:
        if not self._context.emitter.model_input:
            return None
        try:
            given = input() if callable(input) else input
            return None if given is None else {k: v for k, v in given.items() if v is not None}
        except Exception as error:
            self._sender.warn(f"a model call's input could not be read: {error!r}")
            return None

    def token(self, text: str | None, *, thinking: bool = False) -> None:
        """Add a streamed piece of the answer or of the thinking. Empty ones are skipped."""
        if self._context.control is not None:
            self._stop_if_cancelled()
        if type(text) is not str or len(text) > 1024:
            text = self._context.text(text)
        if not text or self._ended:
            return
        self._request_sent = True
        if not self._content:
            text = ""
        elif not thinking:
            self._pieces.append(text)
        try:
            encoded = to_json(text)
        except UnicodeEncodeError:
            encoded = encode_half_characters(text)
        self._sender.put((self._thinking_token if thinking else self._text_token) % encoded, True)

    def progress(self, message: str | None = None) -> None:
        """Show that output is coming which is no text, such as a tool's arguments.

        This holds off the stall alert. Call it for every piece: only a few a second are sent.
        """
        self._stop_if_cancelled()
        self._request_sent = True
        now = time.monotonic()
        if now >= self._next_progress_at and not self._ended:
            self._next_progress_at = now + _PROGRESS_INTERVAL
            payload = {"message": self._context.text(message)}
            self._context.emitter.send(self._sender, "llm_progress", payload, self._meta)

    def _stop_if_cancelled(self) -> None:
        control = self._context.control
        if control is not None and control.automatic:
            control.raise_if_cancelled()

    def usage(
        self,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        cache_write_1h: int | None = None,
        thinking: int | None = None,
        input_audio: int | None = None,
        output_audio: int | None = None,
        web_searches: int | None = None,
        tier: str | None = None,
        other_fees: bool = False,
    ) -> None:
        """Set the token counts. Without any, the call's usage is unknown.

        `input` includes the cached tokens, `output` the thinking, and each its audio.
        `cache_write_1h` is the part of `cache_write` that is kept for an hour. `tier` is the
        vendor's service tier, and `other_fees` says that it bills for more than is counted here.
        """
        counts = {
            "input": input,
            "output": output,
            "cacheRead": cache_read,
            "cacheWrite": cache_write,
            "cacheWrite1h": cache_write_1h,
            "thinking": thinking,
            "inputAudio": input_audio or None,
            "outputAudio": output_audio or None,
            "webSearches": web_searches or None,
        }
        self._tier, self._other_fees = as_id(tier), bool(other_fees)
        amounts = {name: as_amount(count) for name, count in counts.items()}
        self._usage = {name: int(n) for name, n in amounts.items() if n is not None} or None

    def update_cost(self, cost_usd: float) -> None:
        """Replace the cost of a `provisional` call that has ended, while its run is open."""
        if self.provisional and not self._context.ended:
            payload = {"costUsd": as_amount(cost_usd)}
            self._context.emitter.send(self._sender, "llm_update", payload, self._meta)

    def _close(self, error: BaseException | str | None) -> None:
        context = self._context
        # The text goes again in one piece, so history has it even if tokens were dropped.
        output = "".join(self._pieces) if self.output is None else self.output
        self._pieces = []
        answered = {"model": as_id(self.model), "provider": as_id(self.provider)}
        payload = {
            **(answered if answered != self._asked else {}),
            "content": context.text(output) or None,
            "toolCalls": self.tool_calls or None,
            "usage": self._usage,
            "tier": self._tier,
            "otherFees": self._other_fees or None,
            "costUsd": as_amount(self.cost_usd),
            "provisional": self.provisional or None,
            "responseId": as_id(self.response_id),
            "stopReason": as_id(self.stop_reason),
            "error": error_text(error),
            "denied": self._denied or None,
        }
        context.emitter.send(context.sender, "llm_end", payload, self._meta, self._start)
        context.work_ended(self)
