"""Reports the model requests of an SDK's clients.

Every request of both SDKs passes through one method, above the retries, so each counts once however
it was made. A stream is read as its bytes pass to the SDK. No request or response is ever changed,
and a format that is not understood costs a detail of the report, never the caller's request.
"""

import functools
import json
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, closing
from typing import Any

from hub.client import Client
from hub.client.integration import guarded
from hub.integrations._providers import provider_at
from hub.integrations._sdk.exchange import Exchange
from hub.integrations._sdk.request import Asked, Reporter, Request
from hub.integrations._wrapping import wrap_method


class Sdk:
    """`exchanges` are chosen by how a request's path ends."""

    def __init__(
        self, name: str, exchanges: Mapping[str, type[Exchange]], clients: tuple[type, type]
    ) -> None:
        self._exchanges, self._clients = exchanges, clients
        self.reporter = Reporter(name)
        self._provider: str | None = None

    def install(self, client: Client | None, provider: str | None) -> None:
        self.reporter.is_on, self.reporter.client, self._provider = True, client, provider
        self.watch()

    def watch(self) -> None:
        # The class that defines it is also the base of the clients for Azure, Bedrock and Vertex.
        wrap_method(self._clients[0], "request", self._wrap)
        wrap_method(self._clients[1], "request", self._wrap_async)

    def _wrap(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def request(http: Any, cast_to: Any, options: Any, **more: Any) -> Any:
            if (begun := self.reporter.begin(self._asked(http, options))) is None:
                return send(http, cast_to, options, **more)
            response = _Response(begun, options)
            try:
                result = send(http, cast_to, options, **more)
            except BaseException as error:
                response.fail(error)
                raise
            response.follow(result)
            return result

        return request

    def _wrap_async(self, send: Callable[..., Any]) -> Callable[..., Any]:
        async def request(http: Any, cast_to: Any, options: Any, **more: Any) -> Any:
            if (begun := await self.reporter.begin_async(self._asked(http, options))) is None:
                return await send(http, cast_to, options, **more)
            response = _Response(begun, options)
            try:
                result = await send(http, cast_to, options, **more)
            except BaseException as error:
                response.fail(error)
                raise
            response.follow(result)
            return result

        return request

    @guarded
    def _asked(self, http: Any, options: Any) -> Asked | None:
        path = options.url.partition("?")[0]
        exchange = next((each for end, each in self._exchanges.items() if path.endswith(end)), None)
        if exchange is None or options.method.lower() != "post":
            return None
        body = {**options.json_data, **(options.extra_json or {})}
        provider = self._provider or provider_at(http.base_url) or self.reporter.runtime
        return Asked(exchange, body, body.get("model"), provider)


class _Response:
    """Reads one request's response, in whichever form the SDK gives it."""

    def __init__(self, request: Request, options: Any) -> None:
        self._request, self._exchange = request, request.exchange
        self._streams = request.asked.streams
        self._reading = self._answered = False
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        if callable(parse := getattr(options, "post_parser", None)):
            options.post_parser = functools.partial(self._read_and_parse, parse)

    def _read_and_parse(self, parse: Callable[[Any], Any], answer: Any) -> Any:
        """The SDK's `parse()` may raise on an answer that has been paid for, so read it first."""
        if not self._request.ended and hasattr(type(answer), "model_dump"):
            self._answered = True
            self._follow(answer)
        return parse(answer)

    def fail(self, error: BaseException) -> None:
        if self._answered:
            self._request.end(error)
        else:
            self._request.fail(error)

    def follow(self, result: Any) -> None:
        if not self._follow(result):
            self._request.end(None)

    @guarded
    def _follow(self, result: Any) -> bool:
        """Read the response. Returns whether its body is still to come."""
        if hasattr(type(result), "model_dump"):
            self._exchange.read_response(result.model_dump(warnings=False))
            return False
        # A stream, or what `with_raw_response` or `with_streaming_response` gives.
        response = getattr(result, "http_response", None) or result.response
        # The SDKs read a stream as server-sent events, whatever content type it claims.
        self._is_events = "amazon.eventstream" not in response.headers.get("content-type", "")
        if not response.is_closed:
            self._tap(response)
            return True
        # A transport in a test, or a cache, may have the whole of a stream at once.
        self._read(response.content)
        self._end_of_body()
        return False

    def _tap(self, response: Any) -> None:
        # Weak, so that a stream which its reader drops is still collected, and its call ended.
        kind, alive = type(response), weakref.ref(response)

        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            with self, closing(kind.iter_bytes(alive(), *args, **kwargs)) as chunks:
                for chunk in chunks:
                    self._received(chunk)
                    yield chunk
                    self._reading = True

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            with self:
                async with aclosing(kind.aiter_bytes(alive(), *args, **kwargs)) as chunks:
                    async for chunk in chunks:
                        self._received(chunk)
                        yield chunk
                        self._reading = True

        def close() -> None:
            self._closed()
            kind.close(alive())

        async def aclose() -> None:
            self._closed()
            await kind.aclose(alive())

        vars(response).update(
            iter_bytes=iter_bytes, aiter_bytes=aiter_bytes, close=close, aclose=aclose
        )
        weakref.finalize(response, self._request.end, GeneratorExit()).atexit = False

    def __enter__(self) -> None:
        self._reading = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._end_of_body()
        else:
            self._request.end(error)

    def _closed(self) -> None:
        # While it is being read, the response closes itself, and the reader then learns why.
        if not self._reading:
            self._request.end(GeneratorExit())

    def _received(self, chunk: bytes) -> None:
        self._reading = False
        if not self._request.ended:
            self._request.raise_if_cancelled()
            self._read(chunk)
            if self._exchange.done:
                self._request.end(None)

    def _read(self, chunk: bytes) -> None:
        if not self._streams:
            self._data.append(chunk)
        elif not self._is_events:
            # Bedrock has a binary format of its own.
            self._request.call.progress()
        else:
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line, self._line = b"".join([*self._line, end]).rstrip(b"\r"), []
                if line.startswith(b"data:"):
                    self._data.append(line[5:])
                elif not line and self._data:
                    self._read_data()
            self._line.append(rest)

    @guarded
    def _read_data(self) -> None:
        data, self._data = self._data, []
        if not self._streams:
            self._exchange.read_response(json.loads(b"".join(data)))
        elif data[0].strip() == b"[DONE]":
            self._exchange.done = True
        elif any(map(bytes.strip, data)):
            self._exchange.read_event(json.loads(b"\n".join(data)))

    def _end_of_body(self) -> None:
        if self._data:
            self._read_data()
        complete = self._exchange.done or self._request.call.stop_reason
        cut_short = self._streams and self._is_events and not complete
        self._request.end("the stream ended before the answer did" if cut_short else None)
