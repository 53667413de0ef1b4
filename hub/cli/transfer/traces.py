"""Sends OTLP files, as collectors and tracing backends save them, to the hub's route for traces.

The hub reads the spans. This only cuts a file into requests, so memory holds one at a time.
"""

import time
from io import BufferedIOBase

import msgspec

from hub.cli.display.terminal import say
from hub.cli.remote import Remote
from hub.cli.transfer.eventfile import MAX_VALUE_BYTES
from hub.client._transport.address import RefusedError
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
# The collector's file exporter puts each protobuf message after its length.
_LENGTH_BYTES = 4
_ZSTD = b"\x28\xb5\x2f\xfd"
_RETRY_SECONDS = 30
_ABOUT_THE_BODY = (400, 413)


def is_protobuf(head: bytes) -> bool:
    """A message begins with its field 1, and soon has a field 2, whose byte no JSON has."""
    if _ZSTD in (head[:_LENGTH_BYTES], head[_LENGTH_BYTES : 2 * _LENGTH_BYTES]):
        raise InvalidInputError("This is compressed with zstd, which the hub does not read.")
    starts_message = head.startswith(b"\n") or (head < b"\x04" and head[4:5] == b"\n")
    return starts_message and b"\x12" in head


class TraceSender:
    """Counts the spans that the hub took, and names the place of what it refused."""

    def __init__(self, remote: Remote, source: str | None) -> None:
        self._remote, self._query = remote, {"source": source, "report": "true"}
        self.requests = self.refused = 0
        self._read = self._ignored = 0

    @property
    def summary(self) -> str:
        summary = f"{counted(self._read, 'span')} read, {self.refused:,} refused."
        if self._ignored:
            summary += f" Left out as no agent, model call or tool call: {self._ignored:,}."
        return summary

    def send_json(self, line: int, text: bytes) -> None:
        self._send(f"line {line}", text, _JSON)

    def send_protobuf(self, stream: BufferedIOBase) -> None:
        prefix = stream.read(_LENGTH_BYTES)
        if prefix.startswith(b"\n"):
            self._send("the file", prefix + stream.read(MAX_VALUE_BYTES), _PROTOBUF)
            return
        while prefix:
            place, length = f"message {self.requests + 1}", int.from_bytes(prefix)
            message = stream.read(min(length, MAX_VALUE_BYTES))
            if len(message) < length or len(prefix) < _LENGTH_BYTES:
                self._refuse(place, f"it is cut short, or over {MAX_VALUE_BYTES // 2**20} MiB")
                return
            self._send(place, message, _PROTOBUF)
            prefix = stream.read(_LENGTH_BYTES)

    def _send(self, place: str, body: bytes, form: str) -> None:
        self.requests += 1
        give_up_at = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                answer = self._remote.upload("/v1/traces", body, form, self._query)
                break
            except RefusedError as error:
                if error.status in _ABOUT_THE_BODY:
                    self._refuse(place, str(error))
                    return
                # A span counts once however often it is sent.
                if error.status != 503 or time.monotonic() > give_up_at:
                    raise
                time.sleep(1)
        counts = msgspec.json.decode(answer)
        self._read += counts.get("spans", 0)
        self._ignored += counts.get("ignoredSpans", 0)
        if partial := counts.get("partialSuccess"):
            self._refuse(place, partial["errorMessage"], int(partial["rejectedSpans"]))

    def _refuse(self, place: str, reason: str, count: int = 1) -> None:
        self.refused += count
        say(f"{place}: {reason}", stderr=True)
