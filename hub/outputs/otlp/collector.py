"""Posts one request to a collector, and says what its answer means.

A request counts as taken only if the answer is OTLP's own. A redirect is not followed, since the
headers hold a credential for this address alone.
"""

import asyncio
import contextlib
import json
from collections.abc import Callable
from http.client import responses
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

import httpx2
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from hub.network.proxies import proxy_for
from hub.outputs.notify.webhook import explain_failure, retry_after
from hub.settings import ProjectSettings

_TIMEOUT_SECONDS = 15
_MAX_ANSWER_BYTES = 4 * 1024 * 1024
_HEADERS = {
    "content-type": "application/x-protobuf",
    "accept-encoding": "gzip",
    "user-agent": "livehub",
}
# These are about the address, the credentials or the rate, so any other request would get the same.
_UNAVAILABLE = (401, 402, 403, 404, 405, 407, 410, 415, 429, 501, 511)
_FAILED = (408, 502, 503, 504)
_NOT_OTLP = "answered with something that is not OTLP, such as a sign-in page"


class Answer(NamedTuple):
    # taken: the collector has it, but for `rejected_spans`.
    # refused: OTLP forbids sending the same request again.
    # failed: worth another try, though the request itself may be the cause.
    # unavailable: no request would be taken now.
    outcome: Literal["taken", "refused", "failed", "unavailable"]
    # Shown to anyone who may read, so never text that the collector or a library wrote.
    error: str | None = None
    pause_ms: int = 0
    rejected_spans: int = 0
    # The collector's own words, for the hub's log alone.
    message: str = ""


class Collector(contextlib.AbstractAsyncContextManager["Collector"]):
    """Make it in a thread, because loading the certificates would hold up the loop."""

    def __init__(self, settings: ProjectSettings, clock: Callable[[], int]) -> None:
        url = urlsplit(settings.otlp_export or "")
        self._url = url._replace(path=url.path.rstrip("/") or "/v1/traces").geturl()
        self._clock = clock
        headers = httpx2.Headers(settings.otlp_export_header)
        headers.update(_HEADERS)
        transport = httpx2.AsyncHTTPTransport(proxy=proxy_for(self._url))
        self._client = httpx2.AsyncClient(headers=headers, timeout=None, transport=transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    async def post(self, body: bytes) -> Answer:
        answer = await self._exchange(body)
        if answer.outcome != "refused":
            return answer
        # A collector that refuses an empty request too has a fault of its own, which may pass.
        probe = await self._exchange(b"")
        if probe.outcome == "taken":
            return answer
        return answer._replace(outcome="failed", pause_ms=probe.pause_ms)

    async def _exchange(self, body: bytes) -> Answer:
        content = bytearray()
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                self._client.stream("POST", self._url, content=body) as response,
                contextlib.aclosing(response.aiter_bytes()) as chunks,
            ):
                async for chunk in chunks:
                    content += chunk
                    if len(content) > _MAX_ANSWER_BYTES:
                        break
        except TimeoutError:
            return Answer("failed", f"no answer in {_TIMEOUT_SECONDS} s")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            reason = explain_failure(error) or f"the request failed ({type(error).__name__})"
            is_unreachable = isinstance(error, httpx2.ConnectError | httpx2.ProxyError)
            return Answer("unavailable" if is_unreachable else "failed", reason)
        if response.is_success:
            return _read_success(response.headers.get("content-type", ""), bytes(content))
        pause_ms = retry_after(response.headers.get("retry-after", ""), self._clock())
        return _read_failure(response.status_code, pause_ms)


def _read_success(content_type: str, body: bytes) -> Answer:
    if "html" in content_type.lower() or len(body) > _MAX_ANSWER_BYTES:
        return Answer("unavailable", _NOT_OTLP)
    # OTLP asks for protobuf, but some backends answer with JSON or with a bare "OK".
    reply = ExportTraceServiceResponse()
    try:
        if body.lstrip().startswith(b"{") and "protobuf" not in content_type:
            fields = json.loads(body)
            if fields.get("error") or fields.get("errors"):
                return Answer("unavailable", _NOT_OTLP)
            json_format.ParseDict(fields, reply, ignore_unknown_fields=True)
        elif body.strip().lower() not in (b"", b"ok"):
            reply.ParseFromString(body)
            # Plain words can happen to be valid protobuf, with fields that OTLP does not have.
            if "protobuf" not in content_type and not reply.HasField("partial_success"):
                return Answer("unavailable", _NOT_OTLP)
    except (DecodeError, json_format.ParseError, ValueError):
        return Answer("unavailable", _NOT_OTLP)
    partial = reply.partial_success
    return Answer(
        "taken", rejected_spans=max(0, partial.rejected_spans), message=partial.error_message
    )


def _read_failure(status: int, pause_ms: int) -> Answer:
    error = f"answered {status} {responses.get(status, '')}".rstrip()
    if status < 400:
        return Answer("unavailable", f"{error}, a redirect; check the address and the headers")
    if status in _UNAVAILABLE or (status in _FAILED and pause_ms):
        return Answer("unavailable", error, pause_ms)
    return Answer("failed" if status in _FAILED else "refused", error)
