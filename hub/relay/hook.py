"""The command that a coding agent runs for each hook: `hook.py URL FOLDER [OPTION...]`.

It saves the payload on standard input in FOLDER, for the relay that posts it to URL.

    --lines    Each line is a payload, until the input ends.
    --hold     Then wait for the relay to give a decision, or to release the hook.
    --blocks   This session obeys blocks, so the relay must keep them.
    --check    The payload is a tool call that is about to start. Refuse it if it is blocked.
    --unsaved  Only check it.

The agent waits for this script and reads its output as a decision. So it prints nothing else,
always exits with 0, and imports only modules that load in no time. Agents' settings hold its path
and its arguments, so neither may change.
"""

import fcntl
import os
import sys
import time

SUFFIX = ".payload"
HELD_SUFFIX = ".held"
LOCK = "relay.lock"
WAKE = "relay.wake"
BLOCKS = "blocks.json"
# It exists from a relay's start until that relay has asked the hub for its blocks.
AWAITING_BLOCKS = "blocks.awaited"
_AWAIT_BLOCKS_SECONDS = 2
_ROOT = os.path.dirname(__file__) + "/../.."
# A relay empties the folder at once, so this many files mean that none can start.
_MAX_FILES = 2000
_HOLD_POLL_SECONDS = 0.05


def try_lock(descriptor: int) -> bool:
    """Whoever holds the lock is the folder's one relay."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _save(folder: str, name: str, payload: bytes, *, hold: bool) -> None:
    if len(os.listdir(folder)) < _MAX_FILES:
        try:
            with open(name, "wb") as file:
                file.write(payload)
        except OSError:
            os.unlink(name)
            raise
        if hold:
            open(name + HELD_SUFFIX, "wb").close()
        os.rename(name, name + SUFFIX)


def _start_missing_relay(url: str, folder: str) -> bool:
    """True if there was none."""
    lock = os.open(f"{folder}/{LOCK}", os.O_RDWR | os.O_CREAT)
    try:
        if was_missing := try_lock(lock):
            if os.path.exists(f"{folder}/{BLOCKS}"):
                open(f"{folder}/{AWAITING_BLOCKS}", "wb").close()
            _start_relay(url, folder, lock)
        return was_missing
    finally:
        os.close(lock)


def _wake_relay(folder: str) -> None:
    wake = os.open(f"{folder}/{WAKE}", os.O_WRONLY | os.O_NONBLOCK)
    try:
        os.write(wake, b".")
    finally:
        os.close(wake)


def _start_relay(url: str, folder: str, lock: int) -> None:
    """The relay inherits the lock, and none of the pipes on which the agent would wait."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nothing, stream)
            os.closerange(3, lock)
            os.closerange(lock + 1, 256)
            os.set_inheritable(lock, True)
            # `-m` looks in the current folder first, which must not be the agent's project.
            os.chdir(_ROOT)
            python = sys.executable
            os.execv(python, [python, "-E", "-m", "hub.coding.relay", url, folder, str(lock)])
    finally:
        os._exit(0)


def _print_decision(url: str, folder: str, path: str, agent_pid: int) -> None:
    """Gives up if the agent or the relay goes. The relay releases it by deleting the file."""
    while not os.path.getsize(path):
        if os.getppid() != agent_pid or _start_missing_relay(url, folder):
            break
        time.sleep(_HOLD_POLL_SECONDS)
    with open(path, "rb") as decision:
        os.unlink(path)
        sys.stdout.buffer.write(decision.read())
        sys.stdout.buffer.flush()


def _ask_for_blocks(folder: str) -> None:
    """A relay keeps blocks only where it finds their file."""
    if not os.path.exists(f"{folder}/{BLOCKS}"):
        open(f"{folder}/{AWAITING_BLOCKS}", "wb").close()
        open(f"{folder}/{BLOCKS}", "ab").close()


def _saved_blocks(url: str, folder: str) -> bytes:
    """They may have changed while no relay ran, so a new relay is given a moment to ask."""
    try:
        _start_missing_relay(url, folder)
        awaited = f"{folder}/{AWAITING_BLOCKS}"
        while 0 <= time.time() - os.path.getmtime(awaited) < _AWAIT_BLOCKS_SECONDS:
            time.sleep(_HOLD_POLL_SECONDS)
    except OSError:
        pass
    with open(f"{folder}/{BLOCKS}", "rb") as file:
        return file.read()


def _check(url: str, folder: str, payload: bytes) -> bytes:
    """Print the decision of any block that covers the call. Returns the payload to save."""
    saved = _saved_blocks(url, folder)
    if not saved:
        return payload
    sys.path.append(_ROOT)
    from hub.relay.blocks import decide

    reply, refusal = decide(url.rpartition("/")[2], saved, payload)
    print(reply, end="", flush=True)
    return payload if refusal is None else _with_field(payload, "livehub_refusal", refusal)


def _with_field(payload: bytes, name: str, value_json: str) -> bytes:
    """Without parsing it, since importing `json` takes as long as the rest of the hook."""
    return payload.rstrip().removesuffix(b"}") + f',"{name}":{value_json}}}'.encode()


def _main(url: str, folder: str, *options: str) -> None:
    agent_pid, at_ns, name, hold = os.getppid(), 0, "", "--hold" in options
    os.umask(0o077)
    for payload in sys.stdin.buffer if "--lines" in options else [sys.stdin.buffer.read()]:
        # The names give the order, and some clocks give the same time twice.
        at_ns = max(at_ns + 1, time.time_ns())
        name = f"{folder}/{at_ns:020}-{os.getpid()}-{agent_pid}"
        try:
            os.makedirs(folder, exist_ok=True)
            if "--blocks" in options:
                _ask_for_blocks(folder)
                payload = _with_field(payload, "livehub_blocks", "true")
            if "--check" in options:
                payload = _check(url, folder, payload)
            if "--unsaved" in options:
                return
            _save(folder, name, payload, hold=hold)
            if not _start_missing_relay(url, folder):
                _wake_relay(folder)
        except OSError:
            # A full disk loses this payload. A relay that is still starting finds it by itself.
            continue
    if hold:
        _print_decision(url, folder, name + HELD_SUFFIX, agent_pid)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    finally:
        os._exit(0)
