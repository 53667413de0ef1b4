"""Limits how fast one address can try tokens.

Delaying only the answer to a wrong token would stop nobody: a guesser would send many at once, and
watch for a quick answer. So an address has one queue. Each wrong token holds it up for a fixed
time, and a right token waits in it too. When the queue is full, any token gets the same 429, which
says nothing about it. With any number of connections, an address gets one guess an interval.

Two kinds of token take no place in the queue, because they are no guesses:

- A right token that is too long to guess never waits. So a guesser cannot lock it out, even from
  behind the same proxy.
- A wrong token that has already been refused only waits by itself. So agents that retry an old
  token do not hold up their neighbours.
"""

import ipaddress
import math
import time
from collections import OrderedDict
from collections.abc import Callable

from starlette.exceptions import HTTPException

UNGUESSABLE_CHARS = 20
FREE_GUESSES = 10
INTERVAL_SECONDS = 0.25
MAX_WAIT_SECONDS = 5
MAX_ADDRESSES = 1024
_MAX_REFUSED = 1024
# The addresses that find the table full share this queue.
_OTHERS = "others"


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each address will have paid for its guesses. The latest guesser is last.
        self._paid_at: OrderedDict[str, float] = OrderedDict()
        self._refused: OrderedDict[bytes, None] = OrderedDict()

    def delay_right(self, address: str, token: str) -> float:
        """The seconds that a right token must wait. Raises 429 if the queue is full."""
        return 0 if len(token) >= UNGUESSABLE_CHARS else self._wait(self._queue_of(address))

    def delay_wrong(self, address: str, digest: bytes) -> float:
        """The seconds that a wrong token's refusal must wait. Raises 429 if the queue is full."""
        if digest in self._refused:
            return INTERVAL_SECONDS
        queue = self._queue_of(address)
        wait = self._wait(queue)
        self._paid_at[queue] = max(self._paid_at.pop(queue, 0), self._clock()) + INTERVAL_SECONDS
        # Not before it has its place, or sending a guess twice would show whether it is wrong.
        self._refused[digest] = None
        if len(self._refused) > _MAX_REFUSED:
            self._refused.popitem(last=False)
        return wait

    def _queue_of(self, address: str) -> str:
        paid_at = self._paid_at
        while paid_at and next(iter(paid_at.values())) <= self._clock():
            paid_at.popitem(last=False)
        if len(paid_at) < MAX_ADDRESSES:
            return _network_of(address)
        network = _network_of(address)
        return network if network in paid_at else _OTHERS

    def _wait(self, queue: str) -> float:
        owed = self._paid_at.get(queue, 0) - self._clock()
        wait = max(0, owed - (FREE_GUESSES - 1) * INTERVAL_SECONDS)
        if wait > MAX_WAIT_SECONDS:
            message = "too many wrong tokens came from this address; try again in a moment"
            raise HTTPException(429, message, {"retry-after": str(math.ceil(wait))})
        return wait


def _network_of(address: str) -> str:
    """One machine can use every address of an IPv6 /64."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return _OTHERS
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
    return address
