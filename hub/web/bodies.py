"""Reads request bodies under a cap, compressed ones too."""

import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from hub.wire.base import InvalidInputError


async def read_bytes(request: Request, limit: int) -> bytes:
    """The body, without its gzip or deflate encoding. Memory never goes much past `limit`."""
    too_large = HTTPException(
        413, f"the body is over the limit of {limit} bytes; send less at once"
    )
    declared = request.headers.get("content-length", "")
    if declared.isdigit() and int(declared) > limit:
        raise too_large
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, "Content-Encoding: expected gzip, deflate or none")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    if encoding in ("", "identity"):
        return bytes(body)
    plain = _inflate(bytes(body), limit + 1)
    if len(plain) > limit:
        raise too_large
    return plain


def _inflate(data: bytes, most: int) -> bytes:
    # This window size takes both a gzip and a zlib header.
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
    try:
        plain = inflater.decompress(data, most)
    except zlib.error as error:
        raise InvalidInputError(f"the body is not the gzip that it says it is ({error})") from None
    if len(plain) < most and (not inflater.eof or inflater.unused_data):
        raise InvalidInputError("the body must be one whole gzip stream")
    return plain
