"""Connects the configured targets to the hub's alerts and its log."""

import asyncio
import base64
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from hub import storage
from hub.engine.alerts.summaries import incident_of_one
from hub.engine.records import Record, RegisterTargets, RetryTarget, TargetTested
from hub.engine.state import Progress, State
from hub.outputs.broadcast.alerts import AlertFeed
from hub.outputs.notify.chat import Chat
from hub.outputs.notify.transport import Notification, Transport
from hub.outputs.notify.webhook import Webhook
from hub.outputs.notify.worker import DeliveryWorker
from hub.settings import ProjectSettings, formats
from hub.settings.targets import Target, identify
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire import alerts as wire
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

_SECRET_FILE = "webhook-secret"
_RESTART_SECONDS = 5
_MAX_TELLING = 8


class Deliveries:
    def __init__(
        self,
        settings: ProjectSettings,
        state: State,
        feed: AlertFeed,
        commit: Callable[[Record], Awaitable[object]],
        clock: Callable[[], int],
    ) -> None:
        self._state, self._feed, self._commit, self._clock = state, feed, commit, clock
        self._retargeted = asyncio.Event()
        self.retarget(settings)

    def retarget(self, settings: ProjectSettings) -> None:
        """Deliver to these targets from now on. One that has not changed is not disturbed."""
        targets, secret = _targets_of(settings), settings.webhook_secret
        if not secret and any(t.kind == "webhook" and not t.secret for t in targets):
            secret = _kept_secret(settings.folder / _SECRET_FILE)
        self.targets = [
            replace(target, secret=target.secret or secret) if target.kind == "webhook" else target
            for target in targets
        ]
        # With no public address, a webhook's links are relative to the hub's root.
        prefix = None if settings.name == DEFAULT_PROJECT else f"p/{settings.name}"
        self._link_base = settings.public_url or prefix
        addresses = {target.id: target.address_digest for target in self.targets}
        self.enlistment = RegisterTargets(list(addresses), addresses)
        title = "Livehub" if prefix is None else f"Livehub ({settings.name})"
        self._chats = {
            target.id: Chat(target, settings.public_url, title)
            for target in self.targets
            if target.kind == "notify"
        }
        self._retargeted.set()

    async def run(self) -> None:
        """Deliver to every target. It may be cancelled at any time, and run again on any node."""
        serving: dict[Target, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                self._retargeted.clear()
                for target in serving.keys() - self.targets:
                    serving.pop(target).cancel()
                if self.targets:
                    # Once this is applied, so is all the progress that anyone logged before it.
                    await self._commit(self.enlistment)
                if self._retargeted.is_set():
                    continue
                for target in self.targets:
                    if target not in serving:
                        serving[target] = group.create_task(self._serve(target))
                await self._retargeted.wait()

    async def _serve(self, target: Target) -> None:
        while True:
            transport, progress = self._transport(target), self._state.targets[target.id]
            worker = DeliveryWorker(
                target, transport, self._feed, progress, self._commit, self._clock
            )
            try:
                await worker.run()
            except Exception:
                # History may be unreadable for a time, which is no reason to stop the hub.
                logger.exception("Delivery to %s stopped, and will start again.", target.label)
            finally:
                await transport.close()
            await asyncio.sleep(_RESTART_SECONDS)

    def _transport(self, target: Target) -> Transport:
        if target.kind == "notify":
            return self._chats[target.id]
        return Webhook(target, target.secret or "", self._clock, self._link_base)

    def describe(self) -> list[wire.Target]:
        """Each target as the log has it, and so the same on every node."""
        return [self._describe(target) for target in self.targets]

    def _describe(self, target: Target) -> wire.Target:
        head = self._feed.head
        progress = self._state.targets.get(target.id) or Progress(head)
        behind = head - progress.through + len(progress.owed)
        described = wire.Target(target.id, target.kind, target.label, "ok", behind, progress.last)
        described.last_test = progress.last_test
        if any(progress.owed.values()):
            described.state = "retrying"
        elif progress.last is not None and progress.last.state == "failed":
            described.state = "failed"
        return described

    def telling_changes(self) -> list[tuple[str, int]]:
        """By target, the changes whose deliveries explain its state: its last, and some owed."""
        telling = []
        for target in self.targets:
            progress = self._state.targets.get(target.id) or Progress(0)
            tried = [n for n, attempts in progress.owed.items() if attempts][:_MAX_TELLING]
            telling += [(target.id, n) for n in tried]
            telling += [(target.id, progress.last.change)] if progress.last else []
        return telling

    async def retry(self, id: str) -> None:
        await self._commit(RetryTarget(id))

    async def try_each(self, only: str | None = None) -> list[wire.Trial]:
        """Send a made-up alert to every target, or to one, past its filter and its backlog."""
        id, now = f"test-{secrets.token_hex(8)}", self._clock()
        alert = wire.Alert(
            id=id,
            incident_id=id,
            kind="tool_slow",
            # Already over, so that it leaves no incident open at the other end.
            state="resolved",
            resolution="test",
            severity="info",
            message="This is a test alert. Nothing is wrong.",
            fired_at_ms=now,
            resolved_at_ms=now,
            source="livehub",
            agent="livehub",
            link="alerts",
            evidence={"test": True},
        )
        letter = Notification(id, self._feed.cursor(self._feed.head), alert)
        chosen = [target for target in self.targets if only in (None, target.id)]
        return await asyncio.gather(*(self._try(target, letter) for target in chosen))

    async def _try(self, target: Target, letter: Notification) -> wire.Trial:
        transport = self._transport(target)
        if target.is_grouped and letter.alert is not None:
            letter = replace(letter, incident=incident_of_one(letter.alert))
        try:
            failure = await transport.send([letter])
        finally:
            await transport.close()
        error = failure.reason if failure else None
        await self._commit(TargetTested(target.id, error))
        return wire.Trial(target.label, failure is None, error)


def check_targets(settings: ProjectSettings) -> None:
    for target in _targets_of(settings):
        if target.kind == "notify":
            Chat(target, settings.public_url)


def _targets_of(settings: ProjectSettings) -> list[Target]:
    return identify(
        [
            *(Target("webhook", url) for url in settings.webhook),
            *(Target("notify", url) for url in settings.notify),
            *settings.targets,
        ]
    )


def _kept_secret(path: Path) -> str:
    try:
        new = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        secret = formats.signing_secret(storage.kept_secret(path, new))
    except (OSError, ValueError) as error:
        raise InvalidInputError(
            f"cannot keep a webhook secret in {path} ({error}); set --webhook-secret"
        ) from None
    logger.info("No --webhook-secret is set, so webhooks are signed with the one in %s", path)
    return secret
