"""Asks the hub for its pending commands, from a thread of its own, while a hook awaits one."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx2
import msgspec

from hub.coding.relay.sender import http_client, token_headers
from hub.wire.commands import CommandFrame, PendingCommands
from hub.wire.status import Identity

# Short, since an answer that is overdue is the only sign of a frozen hub.
_WAIT = "500ms"
_TIMEOUT_SECONDS = 1.5
# While any command is pending, even another relay's, the hub answers at once.
_PAUSE_SECONDS = 0.25

_log = logging.getLogger("livehub")


class CommandPoller:
    def __init__(self, hook_url: str, folder: Path, wake: Callable[[], object]) -> None:
        self._base_url, _, self._source = hook_url.rpartition("/hooks/")
        self._folder, self._wake = folder, wake
        self._needed = threading.Event()
        self._received: deque[tuple[CommandFrame, bool]] = deque()
        # When the hub last failed to answer, by the monotonic clock.
        self.failed_at = float("-inf")
        threading.Thread(target=self._poll_forever, daemon=True).start()

    def set_needed(self, needed: bool) -> None:
        if needed:
            self._needed.set()
        else:
            self._needed.clear()

    def take(self) -> Iterator[tuple[CommandFrame, bool]]:
        """Each command, with whether the hub had tokens. One may come many times."""
        while self._received:
            yield self._received.popleft()

    def _poll_forever(self) -> None:
        self._needed.wait()
        is_failing = False
        with http_client(self._base_url, _TIMEOUT_SECONDS) as client:
            while self._needed.wait():
                try:
                    commands, is_failing = self._poll(client), False
                except (httpx2.HTTPError, msgspec.DecodeError) as error:
                    if not is_failing:
                        _log.warning("Cannot ask the hub for answers (%s).", type(error).__name__)
                    commands, is_failing, self.failed_at = [], True, time.monotonic()
                if commands or is_failing:
                    self._received.extend(commands)
                    self._wake()
                    time.sleep(_PAUSE_SECONDS)

    def _poll(self, client: httpx2.Client) -> list[tuple[CommandFrame, bool]]:
        body = self._get(client, "/api/commands/pending", source=self._source, wait=_WAIT)
        commands = msgspec.json.decode(body, type=PendingCommands).commands
        if not commands:
            return []
        # The hub may have been restarted without its tokens since `connect` checked.
        identity = msgspec.json.decode(self._get(client, "/api/whoami"), type=Identity)
        return [(command, identity.secured) for command in commands]

    def _get(self, client: httpx2.Client, path: str, **query: str) -> bytes:
        headers = token_headers(self._folder)
        response = client.get(self._base_url + path, params=query, headers=headers)
        return response.raise_for_status().content
