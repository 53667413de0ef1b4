"""Posts alert or incident frames, signed to the Standard Webhooks specification."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import responses
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from hub.engine.policy import HOUR, SECOND
from hub.network.hosts import is_local
from hub.outputs.notify.transport import Failure, Notification, with_absolute_link
from hub.parsing.units import say_duration
from hub.settings.targets import Target
from hub.wire.alerts import AlertFrame, Gap, IncidentFrame

if TYPE_CHECKING:
    import httpx2

_BAD_CONTENT = (400, 409, 413, 415, 422)
_MAX_PAUSE = 24 * HOUR
_MAX_ANSWER_BYTES = 64 * 1024
_CAUSES: dict[type, str] = {
    ssl.SSLCertVerificationError: "its certificate is not trusted",
    socket.gaierror: "its host name was not found",
    ConnectionRefusedError: "the connection was refused",
}


class Webhook:
    def __init__(
        self, target: Target, secret: str, clock: Callable[[], int], public_url: str | None
    ) -> None:
        self._target, self._secret = target, secret
        self._clock, self._public_url = clock, public_url
        self._client: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def send(self, items: Sequence[Notification]) -> Failure | None:
        response = None
        try:
            async with self._opening:
                # In a thread: the import and the certificates would hold up the loop.
                client = self._client = self._client or await asyncio.to_thread(self._open)
            body, headers = self._signed(*items)
            request = client.stream("POST", self._target.url, content=body, headers=headers)
            async with (
                asyncio.timeout(self._target.timeout / SECOND),
                request as response,
                contextlib.aclosing(response.aiter_raw()) as chunks,
            ):
                # Once the answer has been read, its connection can be used again.
                async for _ in chunks:
                    if response.num_bytes_downloaded > _MAX_ANSWER_BYTES:
                        break
        # Once there is a status, it stands, whatever happens to the body.
        except Exception as error:
            if response is None and isinstance(error, TimeoutError):
                return Failure(f"no answer in {say_duration(self._target.timeout)}")
            if response is None:
                return Failure(
                    explain_failure(error) or f"the request failed ({type(error).__name__})"
                )
        status = response.status_code
        if 200 <= status < 300:
            return None
        reason = f"answered {status} {responses.get(status, '')}".rstrip()
        if 300 <= status < 400:
            reason += "; redirects are not followed"
        pause = retry_after(response.headers.get("retry-after", ""), self._clock())
        if status == HTTPStatus.GONE:
            pause = pause or HOUR
        return Failure(reason, pause, status in _BAD_CONTENT)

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

    def _frame(self, item: Notification) -> AlertFrame | IncidentFrame | Gap:
        if item.incident is not None:
            return IncidentFrame(item.cursor, with_absolute_link(item.incident, self._public_url))
        if item.alert is not None:
            return AlertFrame(item.cursor, with_absolute_link(item.alert, self._public_url))
        return Gap()

    def _signed(self, item: Notification) -> tuple[bytes, dict[str, str]]:
        import standardwebhooks

        body = msgspec.json.encode(self._frame(item))
        # Not the hub's clock, which stays ahead after the system's is set back.
        now = datetime.now(UTC)
        signer = standardwebhooks.Webhook(self._secret)
        return body, {
            "content-type": "application/json",
            "webhook-id": item.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(item.id, now, body.decode()),
        }


def explain_failure(error: BaseException) -> str | None:
    """The library wraps the real cause, and its own words may quote the address."""
    if isinstance(error, BaseExceptionGroup):
        return explain_failure(error.exceptions[0])
    cause = error.__cause__ or error.__context__
    return _CAUSES.get(type(error)) or (explain_failure(cause) if cause else None)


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
    return max(0, min(pause, _MAX_PAUSE))
