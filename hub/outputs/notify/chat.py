"""Sends readable messages through apprise."""

import asyncio
import logging
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from hub.engine.policy import SECOND
from hub.outputs.notify.transport import Failure, Notification
from hub.outputs.notify.wording import compose
from hub.parsing.units import say_duration
from hub.settings.targets import Target
from hub.wire.base import InvalidInputError

_STATUS = re.compile(r"\berror=([1-5][0-9]{2})\b")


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
            service = apprise.Apprise.instantiate(target.url, asset=asset)
        if service is None or not self._apprise.add(service):
            raise InvalidInputError(
                f"apprise cannot use the address of the target {target.label}; "
                "check it with `apprise --dry-run`"
            )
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
            if result.timeout_count:
                return Failure(f"no answer in {say_duration(self._target.timeout)}")
            status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
        return Failure(f"answered {status[1]}" if status else "it is unreachable, or refused")
