"""Asks the operating system which account holds a TCP socket on this machine.

A socket that no process holds any more has no owner here. Linux lists such a socket with inode 0
and uid 0, and to take that for root would let in anyone who sends a request and closes at once.
"""

import contextlib
import ipaddress
import os
import socket
import struct
import sys
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_ROOT = 0
# ESTABLISHED, FIN_WAIT1 and FIN_WAIT2: connected, though it may have finished sending.
_CONNECTED = (1, 4, 5)

# From the kernel's netlink.h, sock_diag.h and inet_diag.h.
_AF_NETLINK, _NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 16, 4, 20, 1
_ANY_STATE = _NO_COOKIE = 0xFFFFFFFF
_LOOPBACK_INTERFACE = 1
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxI36sIII")
_ENDS = struct.Struct("!HH16s16s")
_ANSWER = struct.Struct("=xB62xII")


class End(NamedTuple):
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int


class Ends(NamedTuple):
    """Names a socket, as the process that holds it sees it."""

    local: End
    remote: End


class Listing(NamedTuple):
    state: int
    uid: int
    inode: int

    @property
    def is_own(self) -> bool:
        """Whether this process's account or root holds it."""
        is_held = self.inode != 0 and self.state in _CONNECTED
        return is_held and self.uid in (os.geteuid(), _ROOT)


def end(host: str | bytes, port: int, *_: Any) -> End:
    """An IPv6 socket that speaks IPv4 has a mapped address, while its peer has the plain one."""
    address = ipaddress.ip_address(host)
    return End(getattr(address, "ipv4_mapped", None) or address, port)


def look_up(ends: Ends) -> Listing | None:
    """One socket, from Linux's sock_diag. The time does not grow with the number of sockets.

    Where no socket has both ends, the answer is about the one that listens at the local end.
    """
    local, remote = ends
    family = socket.AF_INET if local.address.version == 4 else socket.AF_INET6
    name = _ENDS.pack(local.port, remote.port, local.address.packed, remote.address.packed)
    request = _REQUEST.pack(
        family, socket.IPPROTO_TCP, _ANY_STATE, name, _LOOPBACK_INTERFACE, _NO_COOKIE, _NO_COOKIE
    )
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        # The kernel has answered by the time that `send` returns.
        kernel.setblocking(False)
        kernel.send(header + request)
        answer = kernel.recv(4096)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    return Listing(*_ANSWER.unpack_from(answer, _HEADER.size))


def own_sockets_in_proc() -> set[Ends]:
    """Every connected socket of this account or root, from Linux's tables. This is slow."""
    found = set()
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, state, _, _, _, uid, _, inode, *_ = line.split()
            if Listing(int(state, 16), int(uid), int(inode)).is_own:
                found.add(Ends(_end_in_proc(local), _end_in_proc(remote)))
    return found


def _end_in_proc(text: str) -> End:
    """The address is written as 32-bit numbers, each read in the machine's own byte order."""
    host, _, port = text.partition(":")
    words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
    return end(b"".join(word.to_bytes(4, sys.byteorder) for word in words), int(port, 16))


def own_sockets_by_process() -> set[Ends]:
    """The same on any system, but root's only where this account may list them. This is slow."""
    accounts, found = (psutil.Process().username(), "root"), set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.username() in accounts:
                connected = (one for one in process.net_connections("tcp") if one.raddr)
                found |= {Ends(end(*one.laddr), end(*one.raddr)) for one in connected}
    return found
