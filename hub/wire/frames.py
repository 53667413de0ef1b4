"""What producers and the hub say to each other around events."""

from hub.wire.base import Frozen, Wire
from hub.wire.blocks import BlockSet

PROTOCOL = 1
# Has the holders' addresses, when a socket that asked for `_direct` is refused with 421.
HOLDERS_HEADER = "livehub-holders"


class Limits(Frozen, frozen=True):
    frame_bytes: int = 16 * 1024 * 1024
    value_bytes: int = 256 * 1024
    depth: int = 64
    id_chars: int = 1024
    open_boundaries: int = 10_000
    live_runs: int = 100_000


class Hello(Wire, tag="hello"):
    protocol: int
    source: str
    limits: Limits
    # Always true. The clients of earlier releases merge tokens only when they are told so.
    merge_tokens: bool = False
    blocks: BlockSet | None = None


class Ack(Wire, tag="ack"):
    seq: int


class Rejected(Wire, tag="rejected"):
    seq: int | None
    index: int | None
    reason: str


class Repeated(Wire, tag="repeated"):
    """This many events of a frame came from an export, and the hub already had them."""

    seq: int | None
    count: int


class Notice(Wire, tag="notice"):
    message: str


class InputMissing(Wire, tag="input_missing"):
    """An `inputRef` named a base that the hub does not have, so the next input should go whole."""


class Refusal(Wire):
    index: int | None
    reason: str


class IngestResult(Wire, omit_defaults=True):
    """The answer to `POST /api/events`."""

    accepted: int
    rejected: list[Refusal]
    notices: list[str] | None = None
    error: str | None = None
    input_missing: bool = False
    repeated: int = 0
