"""Keeps the hub's blocks in a file, from which hooks decide with no round trip.

The file outlives the relay, so its blocks hold while the hub is away and in later sessions. It is
empty while no block covers a tool, which a hook can tell at no cost.
"""

import json
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

import httpx2
import msgspec

from hub.coding.relay.sender import http_client, token_headers
from hub.relay import hook
from hub.wire.blocks import BlockSet, kinds_covered

_WAIT_SECONDS = 25
_ANSWER_SECONDS = 5
_RETRY_SECONDS = 1

_log = logging.getLogger("livehub")


def for_hooks(blocks: BlockSet, now: float) -> bytes:
    """Each hook is a new process, so the ends are by the wall clock."""
    saved = [
        {
            "matchers": block.matchers,
            "literal": block.literal,
            "effect": block.effect,
            "comment": block.comment,
            "endsAt": None if block.ends_in_ms is None else now + block.ends_in_ms / 1000,
        }
        for block in blocks.blocks
        if "tool" in kinds_covered(block.matchers)
    ]
    return json.dumps(saved).encode() if saved else b""


class BlockKeeper:
    def __init__(self, hook_url: str, folder: Path, wake: Callable[[], object]) -> None:
        self._base_url, _, self._source = hook_url.rpartition("/hooks/")
        self._folder, self._wake = folder, wake
        self._thread: threading.Thread | None = None
        # Of the set that this relay has saved.
        self.version: str | None = None

    def start_if_wanted(self) -> None:
        """The first hook that takes blocks makes the file."""
        if self._thread is None and (self._folder / hook.BLOCKS).exists():
            self._thread = threading.Thread(target=self._keep_forever, daemon=True)
            self._thread.start()

    def _keep_forever(self) -> None:
        is_failing = False
        with http_client(self._base_url, _WAIT_SECONDS + _ANSWER_SECONDS) as client:
            while True:
                try:
                    is_current = self._save(self._fetch(client))
                    is_failing = False
                except (httpx2.HTTPError, msgspec.DecodeError, OSError) as error:
                    if not is_failing:
                        _log.warning("Cannot get the hub's blocks (%s).", type(error).__name__)
                    is_current, is_failing = False, True
                (self._folder / hook.AWAITING_BLOCKS).unlink(missing_ok=True)
                if not is_current:
                    time.sleep(_RETRY_SECONDS)

    def _fetch(self, client: httpx2.Client) -> BlockSet:
        query = {"source": self._source}
        if self.version is not None:
            query |= {"version": self.version, "wait": f"{_WAIT_SECONDS}s"}
        url, headers = f"{self._base_url}/api/blocks/held", token_headers(self._folder)
        response = client.get(url, params=query, headers=headers).raise_for_status()
        return msgspec.json.decode(response.content, type=BlockSet)

    def _save(self, blocks: BlockSet) -> bool:
        """False for a set from a hub that lags, which may be older than the file."""
        path = self._folder / hook.BLOCKS
        if blocks.behind and (self.version is not None or path.stat().st_size):
            return False
        if blocks.version != self.version:
            draft = path.with_suffix(".draft")
            draft.write_bytes(for_hooks(blocks, time.time()))
            draft.replace(path)
            self.version = blocks.version
            self._wake()
        return not blocks.behind
