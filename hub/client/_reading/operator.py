"""Sends commands to runs, for services that act on alerts."""

import math
import os
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from hub.client._reading.reader import Reader
from hub.client._reading.stream import TIMEOUT
from hub.client._transport.address import HubError, RefusedError
from hub.client._transport.http import HTTP_ERRORS, request
from hub.wire.blocks import Block, Coverage, Effect, NewBlock, matchers_of
from hub.wire.commands import Command, NewCommand

_ATTEMPTS = 2
_POLL_SECONDS = 0.05
_MAX_POLL_SECONDS = 1.0


class CommandConflictError(HubError):
    """The run cannot take the command: it has ended, does not offer it, or has its answer."""


class Operator(Reader):
    """A `Reader` that can also command runs. It needs an operator's token, if the hub has tokens.

    `run` is the hub's id for a run: `Alert.run`, or `LiveRun.id`. Each method returns once the hub
    has stored the command. That is before the agent has obeyed: `result` waits for that.
    """

    def cancel(self, run: str) -> Command:
        """Ask a run and its sub-agents to stop."""
        return self._send(run, NewCommand("cancel"))

    def cancel_call(self, run: str, tool_call_id: str) -> Command:
        """Ask a run to give up one tool call, and go on."""
        return self._send(run, NewCommand("cancel_call", tool_call_id=tool_call_id))

    def pause(self, run: str) -> Command:
        """Ask a run to hold before its next call."""
        return self._send(run, NewCommand("pause"))

    def resume(self, run: str) -> Command:
        return self._send(run, NewCommand("resume"))

    def approve(self, run: str, wait_id: str, *, args: Mapping[str, Any] | None = None) -> Command:
        """`args` are the top-level arguments to replace, if the wait is editable."""
        edit = dict(args) if args else None
        return self._send(run, NewCommand("approve", wait_id=wait_id, args=edit))

    def deny(self, run: str, wait_id: str, reason: str | None = None) -> Command:
        return self._send(run, NewCommand("deny", wait_id=wait_id, text=reason))

    def answer(self, run: str, wait_id: str, text: str) -> Command:
        return self._send(run, NewCommand("answer", wait_id=wait_id, text=text))

    def offer_again(self, command_id: str) -> Command:
        """Let another worker claim an answer that is stuck. The first may have acted on it."""
        path = f"/api/commands/{quote(command_id, safe='')}/offer"
        answer = self._change("POST", path, None, "offer the answer again")
        return msgspec.json.decode(answer, type=Command)

    def end(self, run: str) -> Command:
        """Mark a run as interrupted in the hub. An agent that still works on it is cancelled."""
        return self._send(run, NewCommand("end"))

    def result(self, command: Command, *, timeout: float = 10) -> Command:
        """The command once it is no longer `pending`, or as it is after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        delay = _POLL_SECONDS
        while True:
            command = self._ask(f"/api/commands/{command.id}", {}, Command, "read the command")
            left = deadline - time.monotonic()
            if command.state != "pending" or left <= 0:
                return command
            time.sleep(min(delay, left))
            delay = min(2 * delay, _MAX_POLL_SECONDS)

    def block(
        self,
        *,
        tool: str | None = None,
        model: str | None = None,
        agent: str | None = None,
        source: str | None = None,
        labels: Mapping[str, Any] | None = None,
        effect: Effect = "deny",
        duration: float | None = None,
        comment: str = "",
    ) -> Block:
        """Stop the calls that match, for `duration` seconds or until `end_block`.

        `*` stands for any text, so `agent="*"` stops everything. With `effect="ask"`, each call
        needs approval instead. Sources confirm it a moment later, which `blocks` shows.
        """
        matchers = matchers_of(tool, model, agent, source, labels)
        if not matchers:
            # A variable that happens to be None must not stop the whole fleet.
            raise ValueError('say what to block, or agent="*" for everything')
        duration_ms = None if duration is None else math.ceil(duration * 1000)
        body = msgspec.json.encode(NewBlock(matchers, effect, duration_ms, comment))
        answer = self._change("POST", "/api/blocks", body, "set the block")
        return msgspec.json.decode(answer, type=Block)

    def coverage(
        self,
        *,
        tool: str | None = None,
        model: str | None = None,
        agent: str | None = None,
        source: str | None = None,
        labels: Mapping[str, Any] | None = None,
        effect: Effect = "deny",
    ) -> Coverage:
        """What such a block would cover. It changes nothing."""
        body = msgspec.json.encode(
            NewBlock(matchers_of(tool, model, agent, source, labels), effect)
        )
        return self._ask("/api/blocks/preview", {}, Coverage, "preview the block", body)

    def end_block(self, id: str) -> None:
        self._change("DELETE", f"/api/blocks/{quote(id, safe='')}", None, "end the block")

    def _change(self, method: str, path: str, body: bytes | None, purpose: str) -> bytes:
        """A request that is not safe to repeat. It goes once, to a hub that has just answered."""
        self._ask("/healthz", {}, object, purpose)
        try:
            return request(self._failover.current, path, {}, body, timeout=TIMEOUT, method=method)
        except HTTP_ERRORS as error:
            doubt = "The hub may or may not have done so: look before you try again"
            raise HubError(f"cannot {purpose} ({error}). {doubt}") from error

    def _send(self, run: str, new: NewCommand) -> Command:
        purpose = f"send {new.action}"
        # If no hub answers this, the caller can be sure that none has taken the command.
        self._ask("/healthz", {}, object, purpose)
        path = f"/api/runs/{quote(run, safe='')}/commands"

        def post(keyed: NewCommand) -> Command:
            return self._ask(path, {}, Command, purpose, msgspec.json.encode(keyed))

        return send_once(new, post, "look at the run's commands before you send it again")


def send_once(new: NewCommand, post: Callable[[NewCommand], Command], advice: str) -> Command:
    """Post a command, and again if no answer comes. Its key keeps a hub from issuing it twice."""
    keyed = msgspec.structs.replace(new, key=os.urandom(12).hex())
    for _ in range(_ATTEMPTS):
        try:
            return post(keyed)
        except HubError as error:
            if isinstance(error, RefusedError) and error.status == 409:
                raise CommandConflictError(str(error)) from None
            if isinstance(error, RefusedError) and error.status < 500:
                raise
            failure = error
    doubt = f"The hub may or may not have taken {new.action}"
    raise HubError(f"{failure}. {doubt}: {advice}") from failure
