"""Posts alert frames, signed to the Standard Webhooks specification."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from hub.engine.policy import HOUR, SECOND
from hub.notify.targets import Target
from hub.notify.transport import Failure, Letter, with_absolute_link
from hub.wire.alerts import AlertFrame, Gap
from hub.wire.hosts import is_local
from hub.wire.units import say_duration

if TYPE_CHECKING:
    import httpx2

_ABOUT_CONTENT = (400, 409, 413, 415, 422)
_LONGEST_PAUSE = 24 * HOUR
_MOST_ANSWER_BYTES = 64 * 1024
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Webhook:
    def __init__(
        self, target: Target, secret: str, clock: Callable[[], int], public_url: str | None
    ) -> None:
        self._target, self._secret = target, secret
        self._clock, self._public_url = clock, public_url
        self._client: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def send(self, letters: Sequence[Letter]) -> Failure | None:
        (letter,) = letters
        status, headers = 0, None
        try:
            async with self._opening:
                # In a thread: the import and the certificates would hold up the loop.
                client = self._client = self._client or await asyncio.to_thread(self._open)
            body = self._body(letter)
            request = client.stream(
                "POST", self._target.url, content=body, headers=self._headers(letter, body)
            )
            async with asyncio.timeout(self._target.timeout / SECOND), request as response:
                status, headers = response.status_code, response.headers
                # An answer that has been read leaves its connection fit for the next.
                async with contextlib.aclosing(response.aiter_raw()) as chunks:
                    async for _ in chunks:
                        if response.num_bytes_downloaded > _MOST_ANSWER_BYTES:
                            break
        except Exception as error:
            if not status:
                return Failure(self._explain(error))
        if 200 <= status < 300:
            return None
        reason = f"answered {status} {_PHRASES.get(status, '')}".rstrip()
        if 300 <= status < 400:
            reason += "; redirects are not followed"
        pause = retry_after(headers.get("retry-after", "") if headers else "", self._clock())
        if status == HTTPStatus.GONE:
            pause = pause or HOUR
        return Failure(reason, pause, status in _ABOUT_CONTENT)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.aclose()

    def _open(self) -> "httpx2.AsyncClient":
        import httpx2

        return httpx2.AsyncClient(
            headers={"user-agent": "livehub"},
            timeout=None,
            follow_redirects=False,
            # A proxy's loopback is not this machine's.
            trust_env=not is_local(urlsplit(self._target.url).hostname or ""),
        )

    def _body(self, letter: Letter) -> bytes:
        if letter.alert is None:
            return msgspec.json.encode(Gap())
        alert = with_absolute_link(letter.alert, self._public_url)
        return msgspec.json.encode(AlertFrame(letter.cursor, alert))

    def _headers(self, letter: Letter, body: bytes) -> dict[str, str]:
        import standardwebhooks

        # The receiver compares this with its own clock, and the hub's never goes back with that.
        now = datetime.now(UTC)
        signer = standardwebhooks.Webhook(self._secret)
        return {
            "content-type": "application/json",
            "webhook-id": letter.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(letter.id, now, body.decode()),
        }

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in {say_duration(self._target.timeout)}"
        cause: BaseException | None = error
        while cause is not None:
            match cause:
                case ssl.SSLCertVerificationError():
                    return "its certificate is not trusted"
                case socket.gaierror():
                    return "its host name was not found"
                case ConnectionRefusedError():
                    return "the connection was refused"
                case BaseExceptionGroup():
                    cause = cause.exceptions[0]
                case _:
                    cause = cause.__cause__ or cause.__context__
        return f"the request failed ({type(error).__name__})"


def retry_after(header: str, now: int) -> int:
    """The milliseconds that a `Retry-After` asks for, in either of its forms; else 0."""
    try:
        if header.strip().isdigit():
            pause = int(header) * SECOND
        else:
            when = parsedate_to_datetime(header)
            pause = int(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * SECOND) - now
    except (ValueError, OverflowError):
        return 0
    return max(0, min(pause, _LONGEST_PAUSE))
