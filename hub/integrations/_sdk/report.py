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
from dataclasses import dataclass
from typing import Any

from hub.client import Client, Denied, Run, default_client, integration
from hub.client.integration import Invocation, guarded
from hub.integrations import _control as control
from hub.integrations._billing import may_be_billed, report_apart
from hub.integrations._inputs import hosted_tools
from hub.integrations._messages import prompt
from hub.integrations._providers import provider_at
from hub.integrations._sdk.exchange import Exchange, plain


@dataclass(frozen=True)
class Sdk:
    name: str
    # By how the request's path ends.
    exchanges: Mapping[str, type[Exchange]]
    client: Client | None
    provider: str | None

    def install(self, sync_client: type, async_client: type) -> None:
        _replace_request(sync_client, self._wrap)
        _replace_request(async_client, self._wrap_async)

    def _wrap(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def request(http: Any, cast_to: Any, options: Any, **more: Any) -> Any:
            if (exchange := self._exchange_for(options)) is None:
                return send(http, cast_to, options, **more)
            if (run := integration.current_run()) is not None:
                run.checkpoint()
            if (report := _begin(self, exchange, run, http, options)) is None:
                return send(http, cast_to, options, **more)
            try:
                control.require(report.call)
                result = send(http, cast_to, options, **more)
            except BaseException as error:
                report.fail(error)
                raise
            report.follow(result)
            return result

        return request

    def _wrap_async(self, send: Callable[..., Any]) -> Callable[..., Any]:
        async def request(http: Any, cast_to: Any, options: Any, **more: Any) -> Any:
            if (exchange := self._exchange_for(options)) is None:
                return await send(http, cast_to, options, **more)
            if (run := integration.current_run()) is not None:
                await run.checkpoint_async()
            else:
                await (self.client or default_client()).checkpoint_async()
            if (report := _begin(self, exchange, run, http, options)) is None:
                return await send(http, cast_to, options, **more)
            try:
                await control.require_async(report.call)
                result = await send(http, cast_to, options, **more)
            except BaseException as error:
                report.fail(error)
                raise
            report.follow(result)
            return result

        return request

    @guarded
    def _exchange_for(self, options: Any) -> type[Exchange] | None:
        if options.method.lower() != "post" or integration.reported_model_call() is not None:
            return None
        path = options.url.partition("?")[0]
        return next((each for end, each in self.exchanges.items() if path.endswith(end)), None)


def _replace_request(client: type, wrap: Callable[[Any], Any]) -> None:
    # The class that defines it is also the base of the clients for Azure, Bedrock and Vertex.
    owner: Any = next((base for base in client.__mro__ if "request" in vars(base)), None)
    if owner is None:
        raise RuntimeError(f"Livehub cannot report {client.__name__}: it has no `request` method")
    send: Any = owner.request
    if getattr(send, "livehub_wrapper", None) is send:
        send = vars(send)["__wrapped__"]
    owner.request = wrapper = functools.wraps(send)(wrap(send))
    wrapper.livehub_wrapper = wrapper  # type: ignore[attr-defined]


@guarded
def _note_unstoppable_tools(run: Run, exchange: type[Exchange], body: Mapping[str, Any]) -> None:
    """The provider runs some, and the application may run others without reporting them."""
    tools = body.get("tools")
    names = hosted_tools(tools) if isinstance(tools, list) else []
    # These two fields offer tools that are not in the list.
    offered = {"web_search_options": "web_search", "mcp_servers": "*"}.items()
    names += [name for field, name in offered if isinstance(body.get(field), dict | list)]
    integration.limit_enforcement(run, except_tools=names)
    integration.note_tool_results(run, exchange.answered_tools(body))


class _Report:
    """One request. Outside any run, it has a run of its own."""

    def __init__(
        self, sdk: Sdk, exchange: type[Exchange], run: Run | None, http: Any, options: Any
    ) -> None:
        body = {**options.json_data, **(options.extra_json or {})}
        self._streams = body.get("stream") is True
        self._invocation = None
        if run is None:
            self._invocation = Invocation(
                sdk.client or default_client(),
                None,
                runtime=sdk.name,
                prompt=prompt(plain(body.get(exchange.messages_field))),
                controls=["cancel"] if self._streams else [],
                enforces=integration.ABILITIES,
            )
            run = self._invocation.run
        self._run, self._asked = run, body.get("model")
        opener = sdk.client if sdk.client and not self._invocation else run
        self.call = opener.model_call(
            body.get("model"),
            provider=sdk.provider or provider_at(http.base_url) or sdk.name,
            input=functools.partial(exchange.read_input, body),
            admit=False,
        )
        _note_unstoppable_tools(run, exchange, body)
        # A request that the caller makes next is another one, even if this is still unread.
        integration.mark_request_sent(self.call)
        self._exchange = exchange(self.call)
        self._ended = self._reading = False
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._answered = False
        if callable(parse := getattr(options, "post_parser", None)):
            options.post_parser = functools.partial(self._read_and_parse, parse)

    def _read_and_parse(self, parse: Callable[[Any], Any], answer: Any) -> Any:
        """The SDK's `parse()` may raise on an answer that has been paid for, so read it first."""
        if not self._ended and hasattr(type(answer), "model_dump"):
            self._answered = True
            self._follow(answer)
        return parse(answer)

    def fail(self, error: BaseException) -> None:
        if not self._answered and not may_be_billed(error):
            self.call.cost_usd = 0
        self._end(error)

    def follow(self, result: Any) -> None:
        if not self._follow(result):
            self._end(None)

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
        weakref.finalize(response, self._end, GeneratorExit()).atexit = False

    def __enter__(self) -> None:
        self._reading = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._end_of_body()
        else:
            self._end(error)

    def _closed(self) -> None:
        # While it is being read, the response closes itself, and the reader then learns why.
        if not self._reading:
            self._end(GeneratorExit())

    def _received(self, chunk: bytes) -> None:
        self._reading = False
        if not self._ended:
            self._run.raise_if_cancelled()
            self._read(chunk)
            if self._exchange.done:
                self._end(None)

    def _read(self, chunk: bytes) -> None:
        if not self._streams:
            self._data.append(chunk)
        elif not self._is_events:
            # Bedrock has a binary format of its own.
            self.call.progress()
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
        complete = self._exchange.done or self.call.stop_reason
        cut_short = self._streams and self._is_events and not complete
        self._end("the stream ended before the answer did" if cut_short else None)

    def _end(self, error: BaseException | str | None) -> None:
        if self._ended:
            return
        self._ended = True
        if isinstance(error, GeneratorExit) and self.call.stop_reason:
            error = None  # The reader left once it had the whole answer.
        error = self._exchange.error or error
        self._exchange.finish()
        report_apart(self._run, self._asked, self.call.provider, self._exchange.billed_apart)
        self.call.end(error)
        if self._invocation is not None and error is None:
            self._invocation.finish(self.call.output)
        elif self._invocation is not None:
            # A call that was refused is no failure of the run that was made for it.
            self._invocation.end(None if isinstance(error, Denied) else error)


_begin = guarded(_Report)
