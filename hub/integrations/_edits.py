"""A person's changes to a call's arguments, before they approve it.

An integration lays the changes over what the model sent, which it holds unmasked, and validates the
result as it would the model's. The hub's copy of the arguments is never used, so no mask can reach
a tool.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from hub.client.integration import preview
from hub.integrations._control import why_invalid

Changes = Mapping[str, Any]
_ABSENT = object()


@contextmanager
def validating() -> Iterator[None]:
    """Reword a failure for the person. Its own text may quote arguments that the hub masks."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"the edit is not valid: {why_invalid(error)}") from None


def check_kept(changes: Changes, validated: Any) -> None:
    """Raise `ValueError` if validation has dropped or replaced a value that the person wrote."""
    for path in _differences(changes, validated, ()):
        name = ".".join(path)
        raise ValueError(f"the tool would not get {name} as written: it drops or changes that")


def check_names(changes: Changes, known: Collection[str]) -> None:
    """Validation would drop an unknown name in silence, and the call would run unchanged."""
    for name in changes:
        if name not in known:
            raise ValueError(f"the tool has no argument {name!r}")


def _differences(written: Any, got: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(written, Mapping) and isinstance(got, Mapping):
        # Validation may have converted the keys too.
        named = {str(key): value for key, value in got.items()}
        for key, value in written.items():
            yield from _differences(value, named.get(key, _ABSENT), (*path, key))
    elif isinstance(written, Mapping) and hasattr(got, "__dict__"):
        for key, value in written.items():
            yield from _differences(value, getattr(got, key, _ABSENT), (*path, key))
    elif isinstance(written, list) and isinstance(got, list | tuple) and len(written) == len(got):
        for index, pair in enumerate(zip(written, got, strict=True)):
            yield from _differences(*pair, (*path, str(index)))
    elif got is _ABSENT or not _means_the_same(written, got):
        yield path


def _means_the_same(written: Any, got: Any) -> bool:
    if isinstance(written, str) and isinstance(got, str):
        return written.strip().casefold() == got.strip().casefold()
    try:
        return bool(TypeAdapter(type(got)).validate_python(written) == got)
    except (ValidationError, PydanticUserError):
        return False


def notice(changes: Changes) -> str:
    """What the model is told beside the result, since its own call still has the old arguments."""
    quoted = {name: _quotable(value) for name, value in changes.items()}
    return f"A person changed these arguments before the call ran: {preview(quoted)}"


def _quotable(value: Any) -> Any:
    """The notice may be escaped again and again, until no mask can tell where a secret ends."""
    written = preview(value)
    return "<a new value>" if "'" in written or "\\" in written else value
