"""Reads request bodies under a cap, compressed ones too."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request

from hub.wire.base import InvalidInputError

OnChunk = Callable[[bytearray, int], Awaitable[None]]

_LINGER_SECONDS = 2


async def read_bytes(request: Request, limit: int, on_chunk: OnChunk | None = None) -> bytes:
    """The body, without its gzip or deflate encoding. Memory never goes much past `limit`.

    While a plain body of unknown length arrives, `on_chunk` gets what has come and how much of it
    is new. What it deletes from the start is not returned, and does not count towards the limit.
    """
    too_large = HTTPException(
        413, f"the body is over the limit of {limit} bytes; send less at once"
    )
    declared = request.headers.get("content-length", "")
    chunks = request.stream()
    if declared.isdigit() and int(declared) > limit:
        if "expect" not in request.headers:
            await _discard(request, chunks)
        raise too_large
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, "Content-Encoding: expected gzip, deflate or none")
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            await _discard(request, chunks)
            raise too_large
        if on_chunk and not declared and not encoding:
            await on_chunk(body, len(chunk))
    if encoding in ("", "identity"):
        return bytes(body)
    plain = _inflate(bytes(body), limit + 1)
    if len(plain) > limit:
        raise too_large
    return plain


async def _discard(request: Request, rest: AsyncIterator[bytes]) -> None:
    """A connection that is closed with input unread is reset, and that loses the answer."""
    if request.headers.get("connection", "").lower() == "close":
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                async for _ in rest:
                    pass


def _inflate(data: bytes, limit: int) -> bytes:
    # This window size takes both a gzip and a zlib header.
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
    try:
        plain = inflater.decompress(data, limit)
    except zlib.error as error:
        raise InvalidInputError(f"the body is not the gzip that it says it is ({error})") from None
    if len(plain) < limit and (not inflater.eof or inflater.unused_data):
        raise InvalidInputError("the body must be one whole gzip stream")
    return plain
