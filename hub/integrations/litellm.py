"""LiteLLM: call `install()`, and every completion and response is reported, at LiteLLM's own cost.

Its callbacks cannot hold a sync request, see no tokens, and may come after the process has ended.
So this wraps the function that sends each request. That is below LiteLLM's cache, retries and
routers, and is reached however `completion` was imported.
"""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import litellm
from litellm.litellm_core_utils.fallback_utils import resolve_fallbacks

from hub.client import Client
from hub.client.integration import Parameters, guarded
from hub.integrations import openai
from hub.integrations._billing import Bills
from hub.integrations._providers import is_local, provider_at, split_litellm_name
from hub.integrations._sdk.exchange import Exchange
from hub.integrations._sdk.request import Asked, Reporter, Request
from hub.integrations._wrapping import wrap_method
from hub.parsing.usage import read_litellm

__all__ = ["install"]

_EXCHANGES = {
    "completion": openai.Chat,
    "acompletion": openai.Chat,
    "responses": openai.Responses,
    "aresponses": openai.Responses,
}
# The other arguments may hold credentials.
_REPORTED_ARGUMENTS = frozenset(
    {
        *("messages", "input", "instructions", "tools", "tool_choice", "stream", "stop", "seed"),
        *("temperature", "top_p", "max_tokens", "max_completion_tokens", "max_output_tokens"),
        *("reasoning", "reasoning_effort", "thinking", "service_tier", "web_search_options"),
        *("response_format", "text", "frequency_penalty", "presence_penalty"),
    }
)
# The attribute of a stream that holds its `_Answer`.
_ANSWER = "_livehub_answer"


def install(client: Client | None = None) -> None:
    """Report every request in this process. A later call replaces an earlier one."""
    SDK.reporter.is_on, SDK.reporter.client = True, client
    SDK.watch()


class _LiteLlm:
    def __init__(self) -> None:
        self.reporter = Reporter("litellm")
        self._lock = threading.Lock()
        self._is_watching = False

    def watch(self) -> None:
        with self._lock:
            if not self._is_watching:
                cells = {name: _sender_cell(getattr(litellm, name)) for name in _EXCHANGES}
                for name, cell in cells.items():
                    cell.cell_contents = self._wrap(cell.cell_contents, _EXCHANGES[name])
                self._is_watching = True

    def _wrap(self, send: Callable[..., Any], exchange: type[Exchange]) -> Callable[..., Any]:
        parameters = Parameters(send)

        def request(*args: Any, **kwargs: Any) -> Any:
            begun = self.reporter.begin(_asked(exchange, parameters.given(args, kwargs)))
            if begun is None:
                return send(*args, **kwargs)
            with _Answer(begun, kwargs) as answer:
                return answer.follow(answer.inside(send, *args, **kwargs))

        async def request_async(*args: Any, **kwargs: Any) -> Any:
            begun = await self.reporter.begin_async(
                _asked(exchange, parameters.given(args, kwargs))
            )
            if begun is None:
                return await send(*args, **kwargs)
            with _Answer(begun, kwargs) as answer:
                return answer.follow(await answer.inside_async(send, *args, **kwargs))

        return functools.wraps(send)(
            request_async if inspect.iscoroutinefunction(send) else request
        )


SDK = _LiteLlm()


def _sender_cell(function: Any) -> Any:
    """Where LiteLLM's decorator keeps the function that it decorates."""

    def has_it(each: Any) -> bool:
        is_own = getattr(each, "__globals__", {}).get("__name__") == "litellm.utils"
        return is_own and "original_function" in each.__code__.co_freevars

    wrapper = inspect.unwrap(function, stop=has_it)
    if not has_it(wrapper):
        raise RuntimeError("Livehub cannot report this version of LiteLLM")
    return wrapper.__closure__[wrapper.__code__.co_freevars.index("original_function")]


@guarded
def _asked(exchange: type[Exchange], given: Mapping[str, Any]) -> Asked | None:
    # An async function makes its request by way of the sync one.
    if given.get("acompletion") or given.get("aresponses"):
        return None
    # Each of these comes here again for every model that it tries.
    if exchange is openai.Chat and (resolve_fallbacks(given) or given.get("model_list")):
        return None
    model, provider = split_litellm_name(given.get("model"))
    if given.get("custom_llm_provider") not in (None, provider):
        model, provider = given.get("model"), given["custom_llm_provider"]
    provider = provider_at(given.get("api_base") or given.get("base_url")) or provider
    body = {k: v for k, v in given.items() if k in _REPORTED_ARGUMENTS and v is not None}
    return Asked(exchange, body, model, provider)


class _Answer:
    """Reads one request's response or stream. An error in its `with` block ends the request."""

    def __init__(self, request: Request, arguments: Mapping[str, Any]) -> None:
        self._request = request
        self._accounts: Any = arguments.get("litellm_logging_obj")
        # LiteLLM prices a mock response too, though it sends no request for one.
        self._is_mock = bool(arguments.get("mock_response") or arguments.get("mock_tool_calls"))
        # LiteLLM makes the request with a vendor's SDK, or with another of its own functions.
        self._beneath = Bills(request.call)
        self._is_streaming = False

    def __enter__(self) -> "_Answer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self._beneath.is_open = False
            (self._request.end if self._is_streaming else self._request.fail)(error)

    def inside(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._beneath.collecting():
            return function(*args, **kwargs)

    async def inside_async(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._beneath.collecting():
            return await function(*args, **kwargs)

    def follow(self, result: Any) -> Any:
        kind = type(result)
        steps = {name: wrap for name, wrap in _STREAM_METHODS.items() if hasattr(kind, name)}
        if not steps.keys() & {"__next__", "__anext__"}:
            self._read_whole(result)
            self.end()
            return result
        for name, wrap in steps.items():
            wrap_method(kind, name, wrap)
        setattr(result, _ANSWER, self)
        weakref.finalize(result, self._request.end, GeneratorExit()).atexit = False
        return result

    def read_chunk(self, chunk: Any) -> None:
        self._is_streaming = True
        self._request.raise_if_cancelled()
        self._read_chunk(chunk)

    @guarded
    def _read_chunk(self, chunk: Any) -> None:
        exchange = self._request.exchange
        exchange.read_event(chunk.model_dump(mode="json", warnings=False))
        if exchange.done and hasattr(chunk, "response"):
            self._price(chunk.response)
            self.end()

    @guarded
    def _read_whole(self, response: Any) -> None:
        self._request.exchange.read_response(response.model_dump(warnings=False))
        self._price(response)

    def end_stream(self, stream: Any, error: BaseException | None = None) -> None:
        if not self._request.ended:
            self._price_stream(stream)
            self.end(error)

    @guarded
    def _price_stream(self, stream: Any) -> None:
        chunks = getattr(stream, "chunks", ())
        # Where the vendor gave no counts, LiteLLM guesses them from the text.
        self._request.call.usage()
        if self._request.call.stop_reason and any(getattr(c, "usage", None) for c in chunks):
            self._price(litellm.stream_chunk_builder(chunks, logging_obj=self._accounts))

    def _price(self, response: Any) -> None:
        call, billed = self._request.call, read_litellm(response.model_dump(warnings=False))
        call.usage(**billed)
        if billed and not is_local(call.provider):
            # It gives 0 for a model that it has no price for. The hub may have one.
            call.cost_usd = self._accounts.response_cost_calculator(result=response) or None

    def end(self, error: BaseException | None = None) -> None:
        self._beneath.is_open = False
        if self._is_mock:
            self._request.call.cost_usd = 0
        self._request.end(error)


def _wrap_next(step: Callable[..., Any]) -> Callable[..., Any]:
    def next_chunk(stream: Any) -> Any:
        if (answer := vars(stream).pop(_ANSWER, None)) is None:
            return step(stream)
        # The stream has no answer meanwhile, so its calls of its own methods are passed through.
        try:
            with answer:
                try:
                    chunk = answer.inside(step, stream)
                except StopIteration:
                    answer.end_stream(stream)
                    raise
                answer.read_chunk(chunk)
                return chunk
        finally:
            setattr(stream, _ANSWER, answer)

    return next_chunk


def _wrap_anext(step: Callable[..., Any]) -> Callable[..., Any]:
    async def next_chunk(stream: Any) -> Any:
        if (answer := vars(stream).pop(_ANSWER, None)) is None:
            return await step(stream)
        try:
            with answer:
                try:
                    chunk = await answer.inside_async(step, stream)
                except StopAsyncIteration:
                    answer.end_stream(stream)
                    raise
                answer.read_chunk(chunk)
                return chunk
        finally:
            setattr(stream, _ANSWER, answer)

    return next_chunk


def _wrap_close(close: Callable[..., Any]) -> Callable[..., Any]:
    def closed(stream: Any) -> Any:
        if (answer := vars(stream).get(_ANSWER)) is not None:
            answer.end_stream(stream, GeneratorExit())
        return close(stream)

    return closed


_STREAM_METHODS = {
    "__next__": _wrap_next,
    "__anext__": _wrap_anext,
    "close": _wrap_close,
    "aclose": _wrap_close,
}
