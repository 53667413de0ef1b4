"""A cluster's sign-outs. Any node must refuse the cookie, whichever projects it holds.

So they are in the bucket that every node reads, under one key for each token or person.
"""

import hashlib
import time
from functools import partial

import msgspec

from hub.engine import sign_outs
from hub.engine.state import SignOuts
from hub.log.jetstream import Bucket

_PREFIX = "signed-out."


def _key(name: str) -> str:
    return _PREFIX + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]


def _with_session(session: str, expires_at: int, stored: bytes | None) -> bytes:
    ended = msgspec.json.decode(stored or b"{}", type=SignOuts)
    sign_outs.add_session(ended, session, expires_at, int(time.time() * 1000))
    return msgspec.json.encode(ended)


class SharedSignOuts:
    def __init__(self) -> None:
        self._stored: dict[str, tuple[SignOuts, int]] = {}
        # When each would expire, by name and session. They count on this node already.
        self._unstored: dict[tuple[str, str], int] = {}

    def on_value(self, key: str, value: bytes, revision: int) -> None:
        if key.startswith(_PREFIX):
            self._stored[key] = msgspec.json.decode(value, type=SignOuts), revision

    def add(self, name: str, session: str, expires_at: int) -> None:
        self._unstored[name, session] = expires_at

    def has_ended(self, name: str, session: str, expires_at: int) -> bool:
        ended, _ = self._stored.get(_key(name), (None, 0))
        return (name, session) in self._unstored or sign_outs.covers(ended, session, expires_at)

    async def store(self, bucket: Bucket) -> None:
        """Write what has been added, and remove what has expired."""
        for (name, session), expires_at in list(self._unstored.items()):
            await bucket.change(_key(name), partial(_with_session, session, expires_at))
            self._unstored.pop((name, session), None)
        for key, (ended, revision) in list(self._stored.items()):
            if ended.last_expiry < time.time() * 1000:
                del self._stored[key]
                await bucket.remove(key, revision)
