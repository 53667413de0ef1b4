"""`livehub connect`: point another program at the hub."""

import json
import os
import stat
import tempfile
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from hub.cli.remote import LOCAL, Remote
from hub.cli.terminal import print_json, say
from hub.wire.base import InvalidInputError

connect = App(name="connect", help="Point another program at the hub.")

Json = dict[str, Any]

_ROUTE = "/hooks/claude-code"
_TIMEOUT_SECONDS = 2
_HOOKS = (
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "StopFailure",
    "SessionEnd",
)


@connect.command(name="claude-code")
def claude_code(
    *,
    write: Annotated[bool, Parameter(negative="")] = False,
    remove: Annotated[bool, Parameter(negative="")] = False,
    settings: Path | None = None,
    remote: Remote = LOCAL,
) -> None:
    """Print the settings that send Claude Code's hooks to the hub.

    Parameters
    ----------
    write
        Merge them into the settings file, leaving everything else in it as it is.
    remove
        Take them out of the settings file.
    settings
        The settings file. By default your own: settings.json in CLAUDE_CONFIG_DIR or ~/.claude.
    """
    if write and remove:
        raise InvalidInputError("Give --write or --remove, not both.")
    if not write and not remove:
        print_json(_with_hooks({}, remote))
        return
    path = (settings or _user_settings()).expanduser()
    try:
        _edit(path, None if remove else remote)
    except OSError as error:
        raise InvalidInputError(f"Cannot update {path}: {error.strerror or error}.") from error


def _user_settings() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"


def _edit(path: Path, remote: Remote | None) -> None:
    text, before = _read(path)
    after = _without_hooks(before) if remote is None else _with_hooks(before, remote)
    if after == before:
        say(f"{path} {'already has' if remote else 'has none of'} the hub's hooks.")
        return
    holds_token = bool(remote and remote.headers)
    _replace(path, _in_style_of(text, after), private=holds_token)
    if remote is None:
        say(f"Removed the hub's hooks from {path}.")
        return
    say(f"Added hooks to {path}. New Claude Code sessions will report to {remote.base_url}.")
    if holds_token:
        say("The file now holds the token: keep it out of version control.")


def _read(path: Path) -> tuple[str, Json]:
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        settings = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON ({error}); it was left alone.") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(n, []), list) for n in _HOOKS):
        raise InvalidInputError(
            f'{path} should be an object whose "hooks" maps names to lists; it was left alone.'
        )
    return text, settings


def _with_hooks(settings: Json, remote: Remote) -> Json:
    hook: Json = {"type": "http", "url": remote.base_url + _ROUTE, "timeout": _TIMEOUT_SECONDS}
    if remote.headers:
        hook["headers"] = remote.headers
    ours = {"hooks": [hook]}
    hooks = dict(settings.get("hooks", {}))
    for name in _HOOKS:
        groups = hooks.get(name, [])
        others = _without_ours(groups)
        # Where nothing but this very hook is ours, it keeps its place.
        if [group for group in groups if group not in others] != [ours]:
            hooks[name] = [*others, ours]
    return {**settings, "hooks": hooks}


def _without_hooks(settings: Json) -> Json:
    """Only what this leaves empty is removed with them."""
    hooks = {}
    for name, groups in settings.get("hooks", {}).items():
        kept = _without_ours(groups) if isinstance(groups, list) else groups
        if kept or kept == groups:
            hooks[name] = kept
    if hooks:
        return {**settings, "hooks": hooks}
    return {key: value for key, value in settings.items() if key != "hooks" or not value}


def _without_ours(groups: list[Any]) -> list[Any]:
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append({**group, "hooks": others})
    return kept


def _is_ours(hook: Any) -> bool:
    is_http = isinstance(hook, dict) and hook.get("type") == "http"
    return is_http and str(hook.get("url")).partition("?")[0].endswith(_ROUTE)


def _in_style_of(text: str, settings: Json) -> bytes:
    """The settings with the file's own indent and line ends."""
    second_line = [*text.strip().split("\n"), ""][1]
    indent = second_line[: len(second_line) - len(second_line.lstrip(" \t"))] or "  "
    written = json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
    written = written.replace("\n", "\r\n") if "\r\n" in text else written
    return written.encode(errors="backslashreplace")


def _replace(path: Path, content: bytes, *, private: bool) -> None:
    """Swap the file in one step, so that a failure cannot leave half of it."""
    # Settings are often a link into a repository of dotfiles, and must stay one.
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode & 0o700 if private else mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
