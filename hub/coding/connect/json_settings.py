"""Edits the `hooks` of a JSON settings file, whose shape three of the programs share."""

import json
from typing import Any

from hub.coding.relay.command import is_hook_command
from hub.parsing.decode import Json, as_object
from hub.wire.base import InvalidInputError

# On Windows, Claude Code's hooks post straight to this route.
_HTTP_ROUTE = "/hooks/claude-code"


def parse(text: str) -> Json:
    try:
        settings = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"is not valid JSON ({error})") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise InvalidInputError('should be an object whose "hooks" maps names to lists')
    return settings


def rewrite(text: str, settings: Json) -> str:
    """The settings with the file's own indent and line ends, or the same text if they are equal."""
    if settings == parse(text):
        return text
    second_line = [*text.strip().split("\n"), ""][1]
    indent = second_line[: len(second_line) - len(second_line.lstrip(" \t"))] or "  "
    written = json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
    return written.replace("\n", "\r\n") if "\r\n" in text else written


def with_hooks(settings: Json, by_name: dict[str, Json]) -> Json:
    """Each hook under its name, in place of any that a Livehub wrote before."""
    before = settings.get("hooks", {})
    hooks = dict(without_hooks(settings).get("hooks", {}))
    for name, hook in by_name.items():
        others = hooks.get(name, [])
        if not isinstance(others, list):
            raise InvalidInputError(f'should have a list under "hooks", "{name}"')
        groups, ours = before.get(name, []), {"hooks": [hook]}
        # Where nothing but this very hook is ours, it keeps its place.
        unchanged = [group for group in groups if group not in others] == [ours]
        hooks[name] = groups if unchanged else [*others, ours]
    return {**settings, "hooks": hooks}


def without_hooks(settings: Json) -> Json:
    """Only what this leaves empty is removed with them."""
    hooks = {}
    for name, groups in settings.get("hooks", {}).items():
        kept = _without_ours(groups) if isinstance(groups, list) else groups
        if kept or kept == groups:
            hooks[name] = kept
    if hooks:
        return {**settings, "hooks": hooks}
    return {key: value for key, value in settings.items() if key != "hooks" or not value}


def add_hooks(text: str, by_name: dict[str, Json]) -> str:
    return rewrite(text, with_hooks(parse(text), by_name))


def remove_hooks(text: str) -> str:
    return rewrite(text, without_hooks(parse(text)))


def _without_ours(groups: list[Any]) -> list[Any]:
    kept = []
    for group in groups:
        hooks = as_object(group).get("hooks")
        if not isinstance(hooks, list) or not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append({**group, "hooks": others})
    return kept


def _is_ours(hook: Any) -> bool:
    if not isinstance(hook, dict):
        return False
    if hook.get("type") == "http":
        return str(hook.get("url")).partition("?")[0].endswith(_HTTP_ROUTE)
    return is_hook_command(str(hook.get("command")))
