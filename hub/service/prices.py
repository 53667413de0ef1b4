"""List prices from genai-prices, which works offline."""

import threading
import warnings
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from hub.wire.events import Usage

_LONGEST_NAME = 200
_warmed = threading.Event()


def warm_up() -> None:
    """Load the price list in the background: it takes too long for start-up or for the loop."""
    if not _warmed.is_set():
        _warmed.set()
        threading.Thread(target=_find, args=("gpt-4o", None), name="prices", daemon=True).start()


@lru_cache(maxsize=1024)
def _find(model: str, provider: str | None) -> Any:
    import genai_prices

    for provider_id in dict.fromkeys((provider, None)):
        try:
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider_id)
        except (LookupError, ValueError):
            continue
    return None


def list_price(model: str, provider: str | None, usage: Usage, at: int) -> float | None:
    found = _find(model, provider) if len(model) <= _LONGEST_NAME else None
    if found is None:
        return None
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
        cache_read_tokens=usage.cache_read or None,
        cache_write_tokens=usage.cache_write or None,
        output_tokens=usage.output,
    )
    when = datetime.fromtimestamp(at / 1000, UTC)
    try:
        with warnings.catch_warnings(action="ignore"):
            price = found.model.calc_price(counted, found.provider, genai_request_timestamp=when)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)
