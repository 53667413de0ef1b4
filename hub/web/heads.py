"""A limit on the size of a request's line and headers, which httptools does not have.

It needs uvicorn's internals, so `hub.versions` bounds its version.
"""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024


class CappedProtocol(HttpToolsProtocol):
    # Bytes received since the parser last handed anything over.
    _gathered = 0

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are over the limit of {MAX_HEAD_BYTES} bytes")

    def on_headers_complete(self) -> None:
        self._gathered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)
