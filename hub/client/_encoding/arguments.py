"""A tool call's arguments, as a person is shown them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hub.client._encoding.events import to_json
from hub.client._encoding.values import snapshot

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Arguments:
    """The arguments themselves, and the copy of them that the hub was last sent."""

    def __init__(self, value: Any, limit: int, *, exact: bool) -> None:
        self._value, self._limit, self._exact = value, limit, exact
        self.shown = snapshot(value, limit, exact=exact)

    def refresh(self) -> bool:
        """Copy them again, and say whether they have changed."""
        before = to_json(self.shown)
        self.shown = snapshot(self._value, self._limit, exact=self._exact)
        # As JSON, because Python takes `1` and `True` for equal.
        return to_json(self.shown) != before


class Parameters:
    """Names the arguments of a function's calls."""

    def __init__(self, function: Callable[..., Any] | inspect.Signature) -> None:
        try:
            if not isinstance(function, inspect.Signature):
                function = inspect.signature(function)
            parameters = list(function.parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self.positional = [each.name for each in parameters if each.kind in _POSITIONAL]
        self.defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        self._positional_only = {
            each.name for each in parameters if each.kind is each.POSITIONAL_ONLY
        }

    def given(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What a call passes, by name. Further positional arguments are under `*`."""
        named = dict(zip(self.positional, args, strict=False))
        if len(args) > len(self.positional):
            named["*"] = args[len(self.positional) :]
        if any(name in named or name in self._positional_only for name in kwargs):
            # A keyword that goes to `**kwargs` may have the name of another argument.
            return {**named, "**": dict(kwargs)}
        return {**named, **kwargs}

    def received(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What the function gets: `given`, and the defaults of the rest."""
        named = self.given(args, kwargs)
        by_keyword = kwargs.keys() - self._positional_only
        for name, default in self.defaults.items():
            if name not in by_keyword:
                named.setdefault(name, default)
        return named
