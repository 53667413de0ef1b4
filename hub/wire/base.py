"""The struct base and the bounded numbers that all wire types share."""

from typing import Annotated

import msgspec

# Bounds keep every number exact in JavaScript and inside SQLite's integers.
MAX_NUMBER = 2**48
# How many labels a run may have.
MAX_LABELS = 64

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_NUMBER)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=MAX_NUMBER)]
Millis = Count | Amount
# Not plain `float`, which would turn 7 into 7.0 on its way through JSON.
Number = int | float
Name = Annotated[str, msgspec.Meta(min_length=1)]


class Wire(msgspec.Struct, rename="camel"):
    """A JSON object with camelCase keys."""


class Frozen(msgspec.Struct, rename="camel", frozen=True):
    """A JSON object that cannot change, and so can be shared and hashed."""


class Sparse(Wire, omit_defaults=True):
    """A JSON object that leaves out fields at their default."""


class Problem(Wire):
    """The body of every HTTP error."""

    error: str


class InvalidInputError(ValueError):
    """Input that cannot be used. The message is a sentence for whoever sent it."""


class ForbiddenError(InvalidInputError):
    """Input that its sender's token does not allow."""


class UnavailableError(Exception):
    """The hub cannot store anything just now. The message says why."""


class ConflictError(InvalidInputError):
    """The request is well formed, but the present state does not allow it."""
