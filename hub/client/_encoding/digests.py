"""Names a call to the hub, so that a worker can tell whether an answer is about its own call.

Whoever has a digest can test guesses at the arguments, unless it was made with a key. So with
`content=False` and no key, the arguments are left out of it.
"""

import hmac
import re
import sys
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hub.client._encoding.values import snapshot

# An object with no `repr` of its own has another address in each process.
_ADDRESS = re.compile(rb" object at 0x[0-9a-fA-F]+>")


@dataclass(frozen=True)
class CallDigests:
    content: bool
    key: str = field(repr=False)

    @property
    def cover_arguments(self) -> bool:
        return self.content or bool(self.key)

    def of(self, tool: str, args: Any) -> str:
        """Equal, in any process, for two calls that a person would be shown as the same."""
        shown = snapshot(args, sys.maxsize, exact=True) if self.cover_arguments else None
        call = _ADDRESS.sub(b">", msgspec.json.encode([tool, shown], order="sorted"))
        return hmac.new(self.key.encode(errors="replace"), call, "sha256").hexdigest()
