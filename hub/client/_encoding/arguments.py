"""A tool call's arguments, as a person is shown them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, get_type_hints

import msgspec

from hub.client._encoding.events import to_json
from hub.client._encoding.values import MediaRoom, snapshot

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Arguments:
    """The arguments themselves, and the copy of them that the hub was last sent."""

    def __init__(self, value: Any, limit: int, half_frame: int, *, exact: bool) -> None:
        self._value, self._limit, self._exact = value, limit, exact
        self.shown = snapshot(value, limit, exact=exact, room=MediaRoom(half_frame))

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


class BoundCall:
    """A function with the arguments of one call, which a person may yet correct."""

    is_edited = False

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Parameters,
        receiver: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        """`receiver` is a method's `self` or `cls`, which nobody is shown."""
        self._function, self._parameters, self._receiver = function, parameters, receiver
        self._args, self._kwargs = args, kwargs

    def call(self) -> Any:
        return self._function(*self._args, **self._kwargs)

    def by_name(self, with_defaults: bool) -> dict[str, Any]:
        name = self._parameters.received if with_defaults else self._parameters.given
        named = name(self._args, self._kwargs)
        if self._receiver is not None:
            named.pop(self._receiver, None)
        return named

    def edit(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Replace all of these arguments, or raise `ValueError` and replace none."""
        signature = inspect.signature(self._function)
        try:
            bound = signature.bind(*self._args, **self._kwargs)
        except TypeError as error:
            raise ValueError(str(error)) from None
        bound.apply_defaults()
        for name, value in changes.items():
            parameter = signature.parameters.get(name)
            if parameter is None or name == self._receiver or parameter.kind in _VARIADIC:
                raise ValueError(f"the tool has no argument {name!r}")
            bound.arguments[name] = self._converted(parameter, value)
        self._args, self._kwargs, self.is_edited = bound.args, bound.kwargs, True
        return self.by_name(True)

    def _converted(self, parameter: inspect.Parameter, value: Any) -> Any:
        """JSON as the parameter's annotation wants it."""
        if parameter.annotation is parameter.empty:
            return value
        # One at a time, since another parameter's annotation may exist only for a type checker.
        holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            wanted = get_type_hints(holder, names, include_extras=True)["value"]
            return msgspec.convert(value, wanted, dec_hook=_as_model)
        except (msgspec.ValidationError, NameError, TypeError) as error:
            raise ValueError(f"{parameter.name}: {error}") from None


def _as_model(wanted: Any, value: Any) -> Any:
    """A pydantic model validates itself. msgspec refuses a value for any other unknown type."""
    return wanted.model_validate(value) if hasattr(wanted, "model_validate") else value
