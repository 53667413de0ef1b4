"""Days in a viewer's time zone."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from hub.wire.base import InvalidInputError

# The last time that every zone has a date for.
MAX_MS = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp()) * 1000


def read_zone(name: str | None) -> tzinfo:
    try:
        return UTC if name in (None, "UTC") else ZoneInfo(name or "")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInputError(
            f"tz: expected an IANA name such as Europe/Paris; got {(name or '')[:100]!r}"
        ) from None


def local_time(at_ms: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(min(at_ms, MAX_MS) // 1000, zone)


def to_ms(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000


def day_bounds(day: date, zone: tzinfo) -> tuple[int, int]:
    """When a day begins, and when the next does."""
    start = datetime.combine(min(max(day, date(1969, 1, 1)), date(9999, 1, 2)), time(), zone)
    return to_ms(start), to_ms(start + timedelta(days=1))
