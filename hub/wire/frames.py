"""What producers and the hub say to each other around events."""

from hub.wire.base import Frozen, Wire
from hub.wire.blocks import BlockSet

PROTOCOL = 1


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


class Elsewhere(Wire, tag="elsewhere"):
    """In place of a hello, for a producer that would rather reach a holder of the project."""

    # The holders that have a `--node-url`, each with the project's prefix.
    urls: list[str]


class Ack(Wire, tag="ack"):
    seq: int


class Rejected(Wire, tag="rejected"):
    seq: int | None
    index: int | None
    reason: str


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
