"""Numbers the events of an export that has no `recordedPlace`, so that it too counts once.

Earlier releases saved such files. They get the numbers that `portable.py` would have given.
"""

import msgspec

from hub.cli.transfer.eventfile import Found


class _ExportedMeta(msgspec.Struct, rename="camel"):
    source: str
    run_id: str
    recorded_at_ms: int


# What is not read stays byte for byte as it was.
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_exported_meta = msgspec.json.Decoder(_ExportedMeta).decode


class Numbering:
    """One serves a whole file."""

    def __init__(self) -> None:
        # By source and run id: the time of the run's first event, and how many it has had.
        self._places: dict[tuple[str, str], tuple[int, int]] = {}

    def numbered(self, found: Found) -> Found:
        if b'"recordedAtMs"' not in found.text:
            return found
        try:
            event = _fields(found.text)
            meta, exported = _fields(event["meta"]), _exported_meta(event["meta"])
        except (msgspec.DecodeError, KeyError, RecursionError):
            # No export wrote it, and the hub will say if something is wrong with it.
            return found
        if "recordedPlace" in meta:
            return found
        run = exported.source, exported.run_id
        started_at, count = self._places.get(run, (exported.recorded_at_ms, 0))
        place = self._places[run] = started_at, count + 1
        text = msgspec.json.encode({**event, "meta": {**meta, "recordedPlace": place}})
        return found._replace(text=text)
