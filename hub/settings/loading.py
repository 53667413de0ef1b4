"""Gathers settings from the file, the environment and the flags."""

import difflib
import logging
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from hub.parsing.decode import to_text
from hub.settings import formats
from hub.settings.members import check_sign_on
from hub.settings.options import OPTIONS, PROJECT_OPTIONS, Option, Settings
from hub.settings.tables import PROJECT_TABLES, TABLES, Readers, named, read_table
from hub.settings.tokens import DEFAULT_PROJECT, check_distinct, read_project_name
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

# Kubernetes describes each service to the containers beside it, in variables named after it. So a
# service named `hub` or `hub-nats` sets HUB_PORT=tcp://10.0.0.7:80, HUB_NATS_SERVICE_HOST and more.
_SERVICE_NAME = re.compile(r"_(SERVICE_(HOST|PORT)|PORT_\d+_(TCP|UDP|SCTP))(_|$)")
_SERVICE_ADDRESS = ("tcp://", "udp://", "sctp://")


def load_settings(flags: Mapping[str, Any], environ: Mapping[str, str] = os.environ) -> Settings:
    """`flags` is keyed by field name, with `config` for the file. None means not given."""
    environ = {name: text for name, text in environ.items() if not _is_about_a_service(name, text)}
    config = flags.get("config") or environ.get("HUB_CONFIG")
    chosen = _read_file(named("--config", formats.path, str(config))) if config else {}
    for name, option in OPTIONS.items():
        variable = f"HUB_{name.upper()}"
        if name == "port" and not environ.get(variable):
            variable = "PORT"
        given, text = flags.get(name), environ.get(variable)
        if given is not None:
            given = str(given) if isinstance(given, Path) else given
            chosen[name] = named("--" + name.replace("_", "-"), partial(_read, option), given)
        elif text:
            # A pattern or a header may hold spaces; an address may hold commas.
            has_spaces = option.read in (formats.pattern, formats.header)
            parts = text.splitlines() if has_spaces else text.split()
            given = [part for part in parts if part.strip()] if option.repeatable else text
            chosen[name] = named(variable, partial(_read, option), given)
    _warn_of_misspelt_variables(environ)
    read_again = partial(load_settings, flags, environ) if config else None
    settings = Settings(**chosen, read_again=read_again)
    check_distinct(settings.all_tokens)
    check_sign_on(settings.oidc, settings.members)
    _check_projects(settings)
    return settings


def _check_projects(settings: Settings) -> None:
    projects = settings.all_projects
    for holder, grant in settings.grants:
        for name in grant.projects:
            if name not in projects:
                raise InvalidInputError(
                    f"{holder} names the project {name!r}, but there is no [projects.{name}]"
                )
    for name, project in projects.items():
        # The server refuses a larger frame before any project sees it.
        if project.max_frame > settings.max_frame:
            raise InvalidInputError(f"projects: {name}: max-frame may not be over the top level's")


def _is_about_a_service(variable: str, text: str) -> bool:
    if variable.endswith("_PORT") and text.startswith(_SERVICE_ADDRESS):
        return True
    return _SERVICE_NAME.search(variable) is not None


def _warn_of_misspelt_variables(environ: Mapping[str, str]) -> None:
    """Only a warning, and only of near misses: other programs have HUB_ variables too."""
    known = [name.upper() for name in (*OPTIONS, "config", "url")]
    for variable in environ:
        prefix, _, name = variable.partition("_")
        if prefix == "HUB" and name not in known:
            for meant in difflib.get_close_matches(name.upper(), known, 1, 0.75):
                logger.warning("%r is ignored; did you mean HUB_%s?", variable, meant)


def _read(option: Option, value: object) -> Any:
    if not option.repeatable:
        return option.read(value)
    return tuple(map(option.read, value if isinstance(value, list | tuple) else [value]))


def _read_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(to_text(path.read_bytes(), "strict"))
    except OSError as error:
        raise InvalidInputError(f"cannot read {path} ({error.strerror})") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}") from None
    readers = {**_readers(OPTIONS), **TABLES, "projects": _read_projects}
    chosen = named(str(path), partial(read_table, readers=readers), document)
    if "data" in chosen:
        # So that the file means the same from any working folder.
        chosen["data"] = path.parent / chosen["data"]
    return chosen


def _readers(options: Iterable[str]) -> Readers:
    return {name: partial(_read, OPTIONS[name]) for name in options}


def _read_projects(tables: object) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, dict):
        raise InvalidInputError("expected a table for each project, such as [projects.billing]")
    if DEFAULT_PROJECT in tables:
        raise InvalidInputError("the settings of default are the top level of the file")
    return {read_project_name(name): named(name, _read_project, tables[name]) for name in tables}


def _read_project(table: object) -> dict[str, Any]:
    readers = {**_readers(PROJECT_OPTIONS), **PROJECT_TABLES}
    of_the_hub = {*OPTIONS, *TABLES} - readers.keys()
    if isinstance(table, dict):
        for key in table:
            if key.replace("-", "_") in of_the_hub:
                raise InvalidInputError(
                    f"{key}: this belongs to the whole hub, so move it to the top level"
                )
    return read_table(table, readers)
