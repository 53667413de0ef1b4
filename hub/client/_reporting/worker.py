"""Finds and claims the answers to durable waits, and hands each claim to the application.

A claim is asked for until the hub says yes or no, since a reply that was lost may have been a yes.
The hub says yes again to the same process, so the process itself remembers what it has taken.
"""

import copy
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import msgspec

from hub.client._control.claims import Claim
from hub.client._control.run_control import RunCancelled
from hub.client._encoding.events import Json, as_id
from hub.client._reporting.run import Run
from hub.client._transport.address import HubError, Query, RefusedError, log
from hub.client._transport.emitter import Emitter
from hub.client._transport.http import HTTP_ERRORS, request

# Short, because a worker that is told to stop must first get its answer.
_POLL = "2s"
_TIMEOUT = 15
_TAKEN_OR_GONE = (404, 409)


class Worker:
    def __init__(self, emitter: Emitter, stop: threading.Event | None = None) -> None:
        self._emitter, self._sender = emitter, emitter.sender
        if self._sender.failover is None:
            raise HubError("the hub's address or token is not valid")
        self._failover = copy.copy(self._sender.failover)
        self._stop = stop or threading.Event()

    def work(self, agent: str, handler: Callable[[Claim], object]) -> None:
        if inspect.iscoroutinefunction(handler):
            raise TypeError("the handler is async: use work_async")
        while claim := self.next_claim(agent):
            try:
                with claim:
                    handler(claim)
            except BaseException as error:
                _log_or_raise(claim, error)

    async def work_async(self, agent: str, handler: Callable[[Claim], Awaitable[object]]) -> None:
        while claim := await self.in_thread(self.next_claim, agent):
            try:
                with claim:
                    await handler(claim)
            except BaseException as error:
                _log_or_raise(claim, error)

    async def in_thread(self, find: Callable[[str], Claim | None], what: str) -> Claim | None:
        import asyncio

        finding = asyncio.ensure_future(asyncio.to_thread(find, what))
        try:
            return await asyncio.shield(finding)
        except asyncio.CancelledError:
            self._stop.set()
            # The thread may be claiming just now, and nothing would act on that.
            claim = await finding
            if claim is not None:
                claim._settle("its worker was stopping")
            raise

    def next_claim(self, agent: str) -> Claim | None:
        """None once it is told to stop."""
        query = {"agent": as_id(agent), "wait": _POLL}
        while not self._stop.is_set():
            listed = self._ask("GET", "/api/commands/unclaimed", query) or {"commands": []}
            for frame in listed["commands"]:
                if not self._stop.is_set() and (claim := self.claim(frame["id"])):
                    return claim
        return None

    def claim(self, command_id: str) -> Claim | None:
        sender = self._sender
        if not sender.accepting:
            raise HubError("the client is closed, so it could not report what came of an answer")
        sender.connect()
        path = f"/api/commands/{quote(command_id, safe='')}/claim"
        try:
            frame = self._ask("POST", path, {"source": sender.source, "epoch": sender.epoch})
        except RefusedError as error:
            if error.status in _TAKEN_OR_GONE:
                return None
            raise
        if frame is None:
            return None
        # Any answer of a group brings them all, so the group goes by its least id.
        group = (frame, *frame.get("others", ()))
        name = min(f"{each['id']}/{each.get('offers', 0)}" for each in group)
        if not sender.commands.is_first_claim(name):
            return None
        agent, settle = frame["agent"], sender.commands.settle
        emitter = self._emitter
        return Claim(frame, emitter.digests, settle, lambda: Run(emitter, agent, parent=None).end())

    def _ask(self, method: str, path: str, query: Query) -> dict[str, Any] | None:
        """Ask until a hub answers. None if it is told to stop first."""
        while True:
            address = self._failover.current
            try:
                answer = request(address, path, query, timeout=_TIMEOUT, method=method)
                decoded = msgspec.json.decode(answer, type=Json)
            except (*HTTP_ERRORS, HubError, msgspec.DecodeError) as error:
                if isinstance(error, RefusedError) and error.final:
                    raise
                self._sender.warn(f"cannot get answers from {address.url} ({error}); trying again")
            else:
                self._failover.succeeded()
                return decoded
            if self._stop.wait(self._failover.failed()):
                return None


def _log_or_raise(claim: Claim, error: BaseException) -> None:
    """One run's failure or cancellation does not stop its worker."""
    if not isinstance(error, Exception | RunCancelled):
        raise error
    log.error("Livehub: run %s of %s did not finish", claim.run_id, claim.agent, exc_info=error)
