"""`livehub serve`."""

import dataclasses
from typing import Annotated, Any

from cyclopts import Parameter

from hub.cli.launch import run_hub
from hub.parsing import values
from hub.settings import formats, load_settings
from hub.settings.options import OPTIONS, Option


def _flag(name: str, option: Option) -> tuple[str, Any, Any]:
    """Flags arrive as text, so that the same code reads them as reads variables and TOML."""
    kind: Any = list[str] if option.repeatable else bool if option.read is values.switch else str
    help = option.help + (f" Default: {option.default}." if option.default else "")
    parameter = Parameter(help=help, show_default=False, negative_iterable=())
    return name, Annotated[kind | None, parameter], dataclasses.field(default=None)


_CONFIG = Option(formats.path, None, "A TOML file of settings.", repeatable=False)
Flags: Any = dataclasses.make_dataclass(
    "Flags", [_flag(*item) for item in {"config": _CONFIG, **OPTIONS}.items()], kw_only=True
)
# Else it claims to be from the standard library, whose classes cyclopts does not look into.
Flags.__module__ = __name__
_NONE_GIVEN = Flags()


def serve(*, flags: Annotated[Flags, Parameter(name="*")] = _NONE_GIVEN) -> None:
    """Run the hub.

    Each flag is also a HUB_* variable and a key of the settings file, in that order of precedence.
    """
    run_hub(load_settings(dataclasses.asdict(flags)))
