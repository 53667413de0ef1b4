"""The relay's process, which the hook starts: `python -m hub.coding.relay URL FOLDER LOCK`."""

import contextlib
import fcntl
import functools
import json
import logging
import os
import select
import sys
import threading
import time
from pathlib import Path

from hub.coding.relay import reports as relay
from hub.coding.relay.command import LOG_FILE
from hub.coding.relay.holds import Holds
from hub.coding.relay.keeper import BlockKeeper
from hub.coding.relay.poller import CommandPoller
from hub.coding.relay.sender import PayloadSender
from hub.coding.relay.watcher import Watcher
from hub.parsing.decode import as_object
from hub.relay import hook

_POLL_SECONDS = 0.25
# Long enough to spare a series of short sessions the start of a relay each.
_LINGER_SECONDS = 5
# How long payloads are kept for an absent hub after the last agent has gone.
_GIVE_UP_SECONDS = 600

_log = logging.getLogger("livehub")


def _take_payloads(folder: Path, watcher: Watcher, holds: Holds, sender: PayloadSender) -> None:
    for path in sorted(folder.glob(f"*{hook.SUFFIX}")):
        content = path.read_bytes()
        path.unlink()
        try:
            at_ns, hook_pid, agent_pid = map(int, path.stem.split("-"))
            payload = {**json.loads(content)}
        except (ValueError, TypeError, RecursionError) as error:
            _log.warning("Dropped a payload that is not a JSON object: %s", error)
            path.with_suffix(hook.HELD_SUFFIX).unlink(missing_ok=True)
            continue
        # Gemini CLI repeats the whole conversation with every chunk of an answer.
        as_object(payload.get("llm_request")).pop("messages", None)
        holds.note(path, payload, hook_pid, agent_pid)
        for earlier in watcher.note(payload, agent_pid, at_ns / 1e9):
            sender.add(earlier, at_ns / 1e9)
        sender.add(payload, at_ns / 1e9)


def _confirm_blocks(version: str | None, watcher: Watcher, sender: PayloadSender) -> None:
    if version != sender.blocks_version:
        sender.blocks_version = version
        for observation in watcher.for_each_session(relay.BLOCKS_SAVED):
            sender.add(observation, time.time())


def _open_wake_pipe(folder: Path) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkfifo(folder / hook.WAKE)
    # Opened for writing too, or it would read as ended whenever no hook has it open.
    return os.open(folder / hook.WAKE, os.O_RDWR | os.O_NONBLOCK)


def _relay(url: str, folder: Path, lock: int) -> None:
    wake, watcher, sender = _open_wake_pipe(folder), Watcher(), PayloadSender(url, folder)
    wake_up = functools.partial(os.write, wake, b".")
    holds = Holds(folder, sender, CommandPoller(url, folder, wake_up))
    keeper = BlockKeeper(url, folder, wake_up)
    last_needed = time.monotonic()
    # `livehub connect --remove` deletes the folder, and the lock's file with it.
    while os.fstat(lock).st_nlink:
        keeper.start_if_wanted()
        _take_payloads(folder, watcher, holds, sender)
        _confirm_blocks(keeper.version, watcher, sender)
        holds.settle()
        for observation in watcher.observe(time.time(), heartbeats=sender.is_empty):
            sender.add(observation, time.time())
        if watcher.has_sessions:
            last_needed = time.monotonic()
        patience = _LINGER_SECONDS if sender.is_empty else _GIVE_UP_SECONDS
        if time.monotonic() - last_needed > patience:
            fcntl.flock(lock, fcntl.LOCK_UN)
            # A hook that came just before this saw the lock taken, and so started no relay.
            if not any(folder.glob(f"*{hook.SUFFIX}")) or not hook.try_lock(lock):
                return
        if select.select([wake], [], [], _POLL_SECONDS)[0]:
            os.read(wake, 65536)


if __name__ == "__main__":
    _folder = Path(sys.argv[2])
    logging.basicConfig(filename=_folder / LOG_FILE, filemode="w", format="%(asctime)s %(message)s")
    threading.excepthook = lambda failure: _log.error("Cannot send.", exc_info=failure.exc_value)
    try:
        _relay(sys.argv[1], _folder, int(sys.argv[3]))
    except Exception:
        _log.exception("The relay failed. The next hook starts another.")
