"""The parts of the settings file that have no flag: rules, targets, tokens and prices."""

import difflib
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

from hub.engine.alerts.rules import KINDS
from hub.engine.policy import Price
from hub.parsing import values
from hub.settings import formats, members
from hub.settings.targets import Target
from hub.settings.tokens import Grant, Token, read_name, read_projects, read_sources
from hub.wire.alerts import SEVERITIES
from hub.wire.base import InvalidInputError
from hub.wire.status import TokenRole

T = TypeVar("T")
Readers = Mapping[str, Callable[[object], Any]]


def named(where: str, read: Callable[[Any], T], value: object) -> T:
    """Read a value, and put where it came from in front of any complaint."""
    try:
        return read(value)
    except InvalidInputError as error:
        raise InvalidInputError(f"{where}: {error}") from None


def unknown_key(key: str, known: Collection[str]) -> InvalidInputError:
    spelt = [name.replace("_", "-") for name in known]
    close = difflib.get_close_matches(key.lower().replace("_", "-"), spelt, n=1)
    hint = f"did you mean {close[0]}?" if close else f"expected {', '.join(spelt)}"
    return InvalidInputError(f"unknown key {key!r}; {hint}")


def read_table(table: object, readers: Readers, required: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InvalidInputError("expected a table of keys and values")
    read = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in readers:
            raise unknown_key(key, readers)
        if name in read:
            raise InvalidInputError(f"{key} is given twice, with - and with _")
        read[name] = named(key, readers[name], value)
    for name in required:
        if name not in read:
            raise InvalidInputError(f"{name.replace('_', '-')} is required")
    return read


def each_table(read: Callable[[object], T]) -> Callable[[object], tuple[T, ...]]:
    def read_all(tables: object) -> tuple[T, ...]:
        if not isinstance(tables, list):
            raise InvalidInputError("expected a list of tables, each under [[double brackets]]")
        return tuple(named(f"number {i}", read, table) for i, table in enumerate(tables, 1))

    return read_all


def read_rule(table: object) -> dict[str, Any]:
    """A rule of the file or of the API. It is also kept as it was `written`, to be shown."""
    given = table.get("kind") if isinstance(table, dict) else None
    kind = named("kind", values.one_of(KINDS), given)
    read = read_table(table, rule_readers(kind))
    if "tool" in read and "model" in read:
        raise InvalidInputError("a rule chooses tools or models; write one for each")
    return read | {"written": table}


@cache
def rule_readers(kind: str) -> Readers:
    rule = KINDS[kind]
    scope: tuple[str, ...] = ("kind", "agent", "tool") if rule.per_tool else ("kind", "agent")
    scope += ("model",) if rule.per_model else ()
    options = get_type_hints(type(rule.defaults), include_extras=True)
    readers = {name: option.__metadata__[0] for name, option in options.items() if name[0] != "_"}
    return dict.fromkeys(scope, values.text) | readers


def _kinds(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not value:
        raise InvalidInputError('expected a list of kinds, such as ["run_failed"]')
    return tuple(map(values.one_of(KINDS), value))


def _token(table: object) -> Token:
    readers: Readers = {
        "name": read_name,
        "token": formats.token,
        "role": values.one_of(get_args(TokenRole)),
        "sources": read_sources,
        "projects": read_projects,
    }
    return Token(**read_table(table, readers, required=("name", "token", "role")))


def _oidc(table: object) -> members.Oidc:
    readers: Readers = {
        "issuer": members.read_issuer,
        "client_id": values.text,
        "client_secret": formats.token,
        "scopes": members.read_scopes,
        "groups_claim": values.text,
    }
    required = ("issuer", "client_id", "client_secret")
    return members.Oidc(**read_table(table, readers, required))


def _member(table: object) -> members.Member:
    readers: Readers = {
        "group": values.text,
        "email": members.read_email_pattern,
        "role": values.one_of(members.MEMBER_ROLES),
        "projects": read_projects,
    }
    read = read_table(table, readers, required=("role",))
    grant = Grant(read["role"], read.get("projects", ()))
    return members.Member(grant, read.get("group"), read.get("email"))


def _target(table: object) -> Target:
    readers: Readers = {
        "webhook": formats.web_address,
        "notify": formats.chat_address,
        "secret": formats.signing_secret,
        "timeout": values.positive_duration,
        "min_severity": values.one_of(SEVERITIES),
        "kinds": _kinds,
        "group": values.switch,
        "group_interval": values.positive_duration,
        **dict.fromkeys(("name", "agent", "source", "tool"), values.text),
    }
    read = read_table(table, readers)
    if ("webhook" in read) == ("notify" in read):
        raise InvalidInputError("expected either a webhook or a notify address")
    if "webhook" in read:
        if "group_interval" in read and not read.get("group"):
            raise InvalidInputError("group-interval: a webhook needs group = true for it")
        return Target("webhook", read.pop("webhook"), **read)
    if "secret" in read:
        raise InvalidInputError("secret: only a webhook is signed")
    if read.get("group") is False:
        raise InvalidInputError(
            "group: chat is always told of incidents; use a webhook for each alert"
        )
    return Target("notify", read.pop("notify"), **read)


def _price(table: object) -> Price:
    readers = dict.fromkeys(Price.__struct_fields__, values.number) | {"override": values.switch}
    return Price(**read_table(table, readers, required=("input", "output")))


def _prices(tables: object) -> tuple[tuple[str, Price], ...]:
    if not isinstance(tables, dict):
        raise InvalidInputError('expected a table for each model, such as [prices."my-model"]')
    return tuple((model, named(model, _price, table)) for model, table in tables.items())


PROJECT_TABLES: Readers = {
    "rules": each_table(read_rule),
    "targets": each_table(_target),
    "prices": _prices,
}
TABLES: Readers = {
    **PROJECT_TABLES,
    "tokens": each_table(_token),
    "oidc": _oidc,
    "members": each_table(_member),
}
