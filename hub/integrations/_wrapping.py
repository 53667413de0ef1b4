"""Wraps a library's method, where the library has no hook."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

Method = Callable[..., Any]

_lock = threading.Lock()
# By class, and not by a mark on the method, because another library may wrap it in turn.
_wrapped: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


def wrap_method(kind: type, name: str, wrap: Callable[[Method], Method]) -> None:
    """Wrap it in the class that defines it, unless that is done."""
    owner = next((base for base in kind.__mro__ if name in vars(base)), None)
    if owner is None:
        raise RuntimeError(f"Livehub cannot report {kind.__name__}: it has no `{name}` method")
    with _lock:
        names = _wrapped.setdefault(owner, set())
        if name not in names:
            names.add(name)
            method = vars(owner)[name]
            setattr(owner, name, functools.wraps(method)(wrap(method)))
