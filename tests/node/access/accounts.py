"""Real accounts for tests: a hub that runs as one, and peers that run as another."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from hub.testing import Hub

# Neither needs an entry in /etc/passwd.
OWNER, STRANGER, ROOT = 61_001, 61_002, 0

# It makes each socket that it is asked for, so that the kernel knows the socket as its account's.
_SOCKET_MAKER = """
import socket
channel = socket.socket(fileno=0)
while family := channel.recv(1):
    with socket.socket(family[0]) as made:
        socket.send_fds(channel, [b"."], [made.fileno()])
"""


def require_root():
    if sys.platform != "linux" or os.geteuid() != ROOT:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("only root on Linux can run programs as other accounts")


def python_as(uid):
    """A command for this Python as another account. It may read any file, wherever Python is."""
    account = [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *account, *reading, sys.executable]


def run_as(uid, *command, **options):
    """With no privilege at all."""
    account = {"user": uid, "group": uid, "extra_groups": []}
    return subprocess.run(command, cwd="/", capture_output=True, text=True, **account, **options)


@contextlib.contextmanager
def open_folder():
    """A folder of the owner's that anyone may look into, as many homes are."""
    with tempfile.TemporaryDirectory(prefix="livehub-test-") as name:
        os.chown(name, OWNER, OWNER)
        Path(name).chmod(0o755)
        yield Path(name)


def readable_by_stranger(folder):
    return run_as(STRANGER, "find", folder, "-type", "f", "-readable").stdout.split()


@contextlib.contextmanager
def owners_hub(folder, *flags):
    with contextlib.ExitStack() as stack:
        python = Path(stack.enter_context(tempfile.TemporaryDirectory()), "python")
        python.write_text(f'#!/bin/sh\nexec {shlex.join(python_as(OWNER))} "$@"\n')
        python.chmod(0o700)
        with mock.patch("sys.executable", str(python)):
            hub = stack.enter_context(Hub(*flags, data=folder))
        yield hub


@contextlib.contextmanager
def sockets_of(uid):
    """Gives `connect(host, port)`, whose sockets a process of that account has made."""
    ours, theirs = socket.socketpair()

    def connect(host, port):
        ours.send(bytes([socket.AF_INET6 if ":" in host else socket.AF_INET]))
        made = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        made.settimeout(30)
        made.connect((host, port))
        return made

    with subprocess.Popen([*python_as(uid), "-ISc", _SOCKET_MAKER], stdin=theirs), ours:
        theirs.close()
        yield connect
