"""Sends commands to runs, for services that act on alerts."""

import time
from urllib.parse import quote

import msgspec

from hub.client._reading.reader import Reader
from hub.client._reading.stream import TIMEOUT
from hub.client._transport.address import HubError, RefusedError
from hub.client._transport.http import HTTP_ERRORS, request
from hub.wire.commands import Command, NewCommand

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

    def approve(self, run: str, wait_id: str) -> Command:
        return self._send(run, NewCommand("approve", wait_id=wait_id))

    def deny(self, run: str, wait_id: str, reason: str | None = None) -> Command:
        return self._send(run, NewCommand("deny", wait_id=wait_id, text=reason))

    def answer(self, run: str, wait_id: str, text: str) -> Command:
        return self._send(run, NewCommand("answer", wait_id=wait_id, text=text))

    def end(self, run: str) -> Command:
        """Mark a run as interrupted in the hub. An agent that still works on it is cancelled."""
        return self._send(run, NewCommand("end"))

    def result(self, command: Command, *, timeout: float = 10) -> Command:
        """The command once it is no longer `pending`, or as it is after `timeout` seconds."""
        deadline, delay = time.monotonic() + timeout, _POLL_SECONDS
        while True:
            command = self._get(f"/api/commands/{command.id}", {}, Command, "read the command")
            if command.state != "pending" or (left := deadline - time.monotonic()) <= 0:
                return command
            time.sleep(min(delay, left))
            delay = min(2 * delay, _MAX_POLL_SECONDS)

    def _send(self, run: str, new: NewCommand) -> Command:
        # A command is sent once only, since a lost answer does not mean a lost command. So the
        # failing over is done first, with a request that is safe to repeat.
        self._get("/healthz", {}, object, f"send {new.action}")
        path = f"/api/runs/{quote(run, safe='')}/commands"
        try:
            body = msgspec.json.encode(new)
            answer = request(self._failover.current, path, {}, body, timeout=TIMEOUT)
            return msgspec.json.decode(answer, type=Command)
        except (*HTTP_ERRORS, msgspec.DecodeError, RefusedError) as error:
            if isinstance(error, RefusedError) and error.status < 500:
                if error.status == 409:
                    raise CommandConflictError(str(error)) from None
                raise
            raise HubError(
                f"the hub may or may not have taken {new.action} ({error}); "
                "look at the run's commands before you send it again"
            ) from error
