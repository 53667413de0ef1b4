"""Masks what a dialect keeps between requests."""

from typing import Any

from hub.ingest.clean import Cleaner
from hub.ingest.masking.streams import mask_unfinished


class StateCleaner(Cleaner):
    """Text under the name `arguments` is the start of a call's, and a later request adds to it."""

    def _masked(self, value: Any, depth: int, excerpt: Any = None, program: Any = "") -> Any:
        if type(value) is not dict or type(value.get("arguments")) is not str:
            return super()._masked(value, depth, excerpt, program)
        arguments = mask_unfinished(self._for_arguments[True].redactor, value["arguments"])
        return super()._masked(value | {"arguments": ""}, depth, excerpt) | {"arguments": arguments}
