"""`livehub rules`: lists, adds, changes, removes and tries alert rules."""

from typing import Annotated, Any

import msgspec
from cyclopts import App, Parameter
from rich.progress import TaskProgressColumn

from hub.cli.display.terminal import print_json, print_table, progress, say
from hub.cli.options import AsJson, duration_ms
from hub.cli.remote import LOCAL, Remote, segment
from hub.client import HubError
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError
from hub.wire.rules import ListedRule, NewRule, ReplayResult, RuleList, RuleToTry

rules = App(name="rules", help="List, add, change, remove or try alert rules.")

Kind = Annotated[str, Parameter(help="The kind of rule, such as tool_slow.")]
Id = Annotated[str, Parameter(help="An id from `livehub rules list`.")]
Key = Annotated[
    str, Parameter(name="KEY=VALUE", help="Keys as in the settings file, such as after=20m.")
]


@rules.default
@rules.command(name="list")
def list_rules(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """List the rules, in the order that they apply."""
    found = remote.get("/api/rules", RuleList)
    if json:
        print_json(found)
    elif found.rules:
        rows = ((one.id, one.origin, one.by, _describe(one.rule)) for one in found.rules)
        print_table(("id", "origin", "*by", "*rule"), rows)
    else:
        say("No rules: every kind of alert has its defaults.")


@rules.command
def add(kind: Kind, /, *keys: Key, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Add a rule, as in `livehub rules add tool_slow tool=build after=20m`."""
    wanted = NewRule(_with_keys({"kind": kind}, keys))
    _show(remote.request("POST", "/api/rules", ListedRule, wanted), json)


@rules.command
def change(id: Id, /, *keys: Key, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """Set some of a rule's keys, and keep the others. `KEY=` takes a key away."""
    if not keys:
        raise InvalidInputError("Say what to change, such as after=20m.")
    listed = {one.id: one.rule for one in remote.get("/api/rules", RuleList).rules}
    if id not in listed:
        raise InvalidInputError(f"No rule has the id {id!r}; `livehub rules list` shows them.")
    wanted = NewRule(_with_keys(listed[id], keys))
    _show(remote.request("PUT", f"/api/rules/{segment(id)}", ListedRule, wanted), json)


@rules.command
def remove(id: Id, /, *, remote: Remote = LOCAL) -> None:
    """Remove a rule."""
    remote.request("DELETE", f"/api/rules/{segment(id)}")
    say(f"Removed rule {id}.")


@rules.command(name="try")
def try_rule(
    kind: Kind,
    /,
    *keys: Key,
    last: Annotated[str, Parameter(help="How far back to look.")] = "7d",
    json: AsJson = False,
    remote: Remote = LOCAL,
) -> None:
    """Say what history would have raised with a rule added. It changes nothing."""
    wanted = RuleToTry(_with_keys({"kind": kind}, keys), duration_ms("--last", last))
    result = _replay(remote, wanted)
    if json:
        print_json(result)
        return
    alerts = counted(result.fired, f"{kind} alert")
    say(
        f"With this rule, the {counted(result.runs_in_period, 'run')} of the last {last} would "
        f"have raised {alerts}. They raised {result.really_fired:,}."
    )
    if result.runs:
        say(f"The latest runs: {' '.join(result.runs)}")


def _replay(remote: Remote, wanted: RuleToTry) -> ReplayResult:
    with progress(TaskProgressColumn()) as bar:
        task = bar.add_task("Replaying history", total=1)
        for line in remote.lines("POST", "/api/rules/try", wanted, progress="true"):
            if "error" in line:
                raise HubError(line["error"])
            if "fired" in line:
                return msgspec.convert(line, ReplayResult)
            bar.update(task, completed=line.get("progress"))
    raise HubError("The hub stopped before it had tried the rule")


def _with_keys(rule: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    rule = {name.replace("_", "-"): value for name, value in rule.items()}
    for key in keys:
        name, equals, text = key.partition("=")
        if not equals:
            raise InvalidInputError(f"Expected KEY=VALUE, such as after=20m, not {key!r}.")
        name = name.replace("_", "-")
        if text:
            rule[name] = text if name in ("agent", "tool", "model") else _typed(text)
        else:
            rule.pop(name, None)
    return rule


def _typed(text: str) -> object:
    """A number or a switch as the settings file would have it. Anything else is text."""
    try:
        value: object = msgspec.json.decode(text, type=bool | int | float)
    except msgspec.DecodeError:
        return text
    return value


def _describe(rule: dict[str, Any]) -> str:
    keys = [
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in rule.items()
        if name != "kind"
    ]
    return " ".join([rule["kind"], *keys])


def _show(rule: ListedRule, json: bool) -> None:
    if json:
        print_json(rule)
    else:
        say(f"Rule {rule.id} is in force: {_describe(rule.rule)}")
