"""Recognises binary content, however a vendor wraps it, and describes it as a media part.

A part's `id` is a digest of its bytes, so the client and the hub give the same content one id.
"""

import base64
import hashlib
import mimetypes
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

MAX_MEDIA_BYTES = 5 * 1024 * 1024
UNKNOWN_TYPE = "application/octet-stream"
RASTER_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"})
PART_KEYS = ("type", "mediaType", "bytes", "id")

_PART_AS_JSON = re.compile(rb'"mediaType":"[^"]*","bytes":\d+,"id":"([0-9a-f]{32})"')
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavif",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]\x00",
    "audio/ogg": rb"OggS\x00",
    "application/pdf": rb"%PDF-\d",
}
_SIGNATURE = re.compile(b"|".join(b"(%b)" % each for each in _SIGNATURES.values()), re.DOTALL)
_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[\w.+-]{1,100}", re.ASCII)
_DATA_URL = re.compile(rf"data:({_MEDIA_TYPE.pattern})?(?:;[\w=.+-]{{1,60}}){{0,4}};base64,")
_MIN_UNMARKED_CHARS = 256
_LEAST_WRAPPED_LINE = 60

# Where vendors put the content, its type, and an object that holds those two.
_CONTENT_KEYS = (
    *("data", "base64", "b64_json", "blob", "bytes", "content", "result"),
    *("image", "image_url", "url", "file_data"),
)
_TYPE_KEYS = ("mediaType", "media_type", "mimeType", "mime_type")
_INNER_KEYS = ("source", "image_url", "input_audio", "file", "inline_data", "inlineData")
# The `type` of a part that is nothing but binary content.
_BINARY_KINDS = frozenset(
    {"media", "base64", "blob", "binary", "image", "audio", "video", "file", "document"}
    | {"image_url", "input_image", "input_audio", "input_file", "image_generation_call"}
)
# An object with none of these is no media part, which is quick to see.
TELLING_KEYS = frozenset({"type", "format", "b64_json", "inline_data", "inlineData", *_TYPE_KEYS})
_DESCRIBING_KEYS = frozenset({*PART_KEYS, "format", "source_type", *_TYPE_KEYS})


class Media(NamedTuple):
    part: dict[str, Any]
    # None if it is over the limit.
    data: bytes | None


def sniff(data: bytes) -> str | None:
    """The type that the first bytes show, if they show one."""
    match = _SIGNATURE.match(data)
    return list(_SIGNATURES)[match.lastindex - 1] if match and match.lastindex else None


def ids_in(json: bytes) -> set[str]:
    """The ids of the parts in compact JSON."""
    return {id.decode() for id in _PART_AS_JSON.findall(json)}


def from_bytes(data: bytes | bytearray | memoryview, claimed: str | None = None) -> Media:
    view = memoryview(data)
    if view.nbytes > MAX_MEDIA_BYTES:
        return _too_large(bytes(view[:16]), view.nbytes, claimed)
    whole = bytes(view)
    id = hashlib.sha256(whole).hexdigest()[:32]
    return Media(_part(sniff(whole) or claimed, len(whole), id), whole)


def from_data_url(text: str) -> Media | None:
    url = _DATA_URL.match(text)
    return url and _from_base64(text[url.end() :], url[1])


def from_part(given: Mapping[Any, Any]) -> Media | None:
    """A vendor's part as media. Its other fields, such as a file's name, stay in the part."""
    if media := _from_bedrock(given):
        return media
    kind = given.get("type")
    is_binary = type(kind) is str and kind in _BINARY_KINDS
    if is_binary or "inline_data" in given or "inlineData" in given:
        for key in _INNER_KEYS:
            inner = given.get(key)
            media = _from_fields(inner, is_binary=True) if isinstance(inner, Mapping) else None
            if media is not None:
                return _with_others(media, given, key)
    return _from_fields(given, is_binary=is_binary or "b64_json" in given)


def _from_bedrock(given: Mapping[Any, Any]) -> Media | None:
    """Bedrock's JSON has `{"format": "png", "source": {"bytes": …}}`, for every kind of file."""
    format, source = given.get("format"), given.get("source")
    if type(format) is not str or not isinstance(source, Mapping) or len(source) != 1:
        return None
    content = source.get("bytes")
    if type(content) is not str:
        return None
    media = _from_base64(content, mimetypes.types_map.get(f".{format}"))
    return media and _with_others(media, given, "source")


def _from_fields(given: Mapping[Any, Any], *, is_binary: bool) -> Media | None:
    claimed = _claimed_type(given)
    is_text = claimed is None or claimed.startswith("text/") or claimed.endswith("json")
    if is_text and not is_binary:
        return None
    for key in _CONTENT_KEYS:
        content, media = given.get(key), None
        if isinstance(content, bytes | bytearray | memoryview):
            media = from_bytes(content, claimed)
        elif type(content) is str and content.startswith("data:"):
            media = from_data_url(content)
        elif type(content) is str:
            media = _from_base64(content, claimed)
            is_marked = given.get("type") in ("base64", "media") or key in ("base64", "b64_json")
            is_likely = not is_text and _looks_encoded(content)
            if media and media.data is not None:
                media = media if is_marked or is_likely or sniff(media.data) else None
        if media is not None:
            return _with_others(media, given, key)
    return None


def _looks_encoded(text: str) -> bool:
    """A word, a list of words and a gene's letters are all valid base64, yet are text."""
    start = text[:_MIN_UNMARKED_CHARS]
    has_short_lines = "\n" in start[:_LEAST_WRAPPED_LINE]
    has_one_case = text.isupper() or text.islower()
    return len(start) == _MIN_UNMARKED_CHARS and not has_short_lines and not has_one_case


def _claimed_type(given: Mapping[Any, Any]) -> str | None:
    for key in (*_TYPE_KEYS, "type"):
        claimed = given.get(key)
        if type(claimed) is str and (match := _MEDIA_TYPE.match(claimed)):
            return match[0]
    # OpenAI names only the format of audio.
    format = given.get("format")
    is_audio = format in ("wav", "mp3", "flac", "opus", "aac", "pcm16")
    return f"audio/{format}" if is_audio else None


def _from_base64(text: str, claimed: str | None) -> Media | None:
    text = text.replace("\n", "").replace("\r", "").rstrip("=")
    size = len(text) * 3 // 4
    # Of what is too large to keep, only the start is read.
    is_kept = size <= MAX_MEDIA_BYTES
    start = text if is_kept else text[:1024]
    try:
        # Gemini uses the alphabet for URLs.
        data = base64.b64decode(start + "=" * (-len(start) % 4), b"-_", validate=True)
    except ValueError:
        return None
    if not data:
        return None
    return from_bytes(data, claimed) if is_kept else _too_large(data, size, claimed)


def _too_large(start: bytes, size: int, claimed: str | None) -> Media:
    return Media(_part(sniff(start) or claimed, size, None), None)


def _part(media_type: str | None, size: int, id: str | None) -> dict[str, Any]:
    return {"type": "media", "mediaType": media_type or UNKNOWN_TYPE, "bytes": size, "id": id}


def _with_others(media: Media, given: Mapping[Any, Any], taken: str) -> Media:
    others = {k: v for k, v in given.items() if k != taken and k not in _DESCRIBING_KEYS}
    return Media(media.part | others, media.data)
