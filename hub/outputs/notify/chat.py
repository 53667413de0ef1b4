"""Sends readable messages through apprise."""

import asyncio
import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hub.engine.policy import DAY, MINUTE, SECOND
from hub.outputs.notify.transport import Failure, Notification
from hub.outputs.notify.wording import compose
from hub.parsing.units import say_duration
from hub.settings.targets import Target
from hub.wire.base import InvalidInputError

_STATUS = re.compile(r"\berror=([1-5][0-9]{2})\b")
# Apprise has no field for a `Retry-After`. The plugins that read one warn of it in these words.
_ASKED_PAUSE = re.compile(r"(?:blocking for|again in) ([0-9]{1,9}(?:\.[0-9]+)?) ?s")
# For a service that says "too many requests", when apprise does not say for how long.
_USUAL_PAUSE = MINUTE


class Chat:
    def __init__(self, target: Target, public_url: str | None, title: str = "Livehub") -> None:
        try:
            import apprise
        except ImportError:
            raise InvalidInputError(
                "--notify needs apprise; install Livehub with its notify extra"
            ) from None
        # Its log lines quote addresses, tokens and all.
        logging.getLogger("apprise").propagate = False
        self._target, self._public_url, self._title = target, public_url, title
        asset = apprise.AppriseAsset(app_id="Livehub", app_desc="Livehub", interpret_emojis=False)
        self._apprise = apprise.Apprise(asset=asset)
        # This loads all its plugins, and what they deprecate is not for an operator to mend.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            service: Any = apprise.Apprise.instantiate(target.url, asset=asset)
        if service is None or not self._apprise.add(service):
            raise InvalidInputError(
                f"apprise cannot use the address of the target {target.label}; "
                "check it with `apprise --dry-run`"
            )
        self._pager: Any = service if "pagerduty" in service.schemas() else None
        if self._pager is not None:
            # Good news then resolves the page that has the same key.
            self._pager.action = "map"
            self._key_prefix = self._pager.dedup or "livehub"
        # Its own thread, so that a service that hangs keeps nothing else waiting.
        self._thread = ThreadPoolExecutor(1, "notify")

    async def send(self, items: Sequence[Notification]) -> Failure | None:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._notify, items))
        except Exception as error:
            return Failure(f"apprise failed ({type(error).__name__})")

    async def close(self) -> None:
        """Apprise keeps no connection open."""

    def _notify(self, items: Sequence[Notification]) -> Failure | None:
        if self._pager is None:
            return self._send_message(items)
        # Each incident is a page of its own. One that is sent again only updates its page.
        by_incident: dict[str, list[Notification]] = defaultdict(list)
        for item in items:
            by_incident[item.incident.id if item.incident else item.id].append(item)
        for id, news in by_incident.items():
            self._pager.dedup = f"{self._key_prefix}-{id}"
            if failure := self._send_message(news):
                return failure
        return None

    def _send_message(self, items: Sequence[Notification]) -> Failure | None:
        message = compose(items, self._public_url, self._title)
        with self._apprise.notify(
            message.body,
            message.title,
            notify_type=message.tone,
            body_format="text",
            timeout=self._target.timeout / SECOND,
        ) as result:
            if result:
                return None
            log = " ".join(entry.message for entry in result.logs())
            timed_out = result.timeout_count
        asked = [round(float(seconds) * SECOND) for seconds in _ASKED_PAUSE.findall(log)]
        pause = min(max(asked, default=0), DAY)
        if timed_out:
            return Failure(f"no answer in {say_duration(self._target.timeout)}", pause)
        status = _STATUS.search(log)
        if status is None:
            return Failure("it is unreachable, or refused", pause)
        if status[1] == "429":
            pause = pause or _USUAL_PAUSE
        return Failure(f"answered {status[1]}", pause)
