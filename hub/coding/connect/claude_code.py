"""Claude Code: hooks, and OTel logs for tokens and cost."""

import contextlib
import os
import re
from pathlib import Path

from hub.coding.connect import json_settings
from hub.coding.connect.program import Connection, Program
from hub.coding.relay.command import BLOCKING_SECONDS, curl_command
from hub.parsing.decode import Json
from hub.wire.base import InvalidInputError

# The first version that is known to have each hook, from the changelog or from running it.
_HOOKS = {
    "SessionStart": (1, 0, 62),
    "UserPromptSubmit": (1, 0, 54),
    "MessageDisplay": (2, 1, 152),
    "PreToolUse": (1, 0, 38),
    "PermissionRequest": (2, 0, 45),
    "PostToolUse": (1, 0, 38),
    "PostToolUseFailure": (2, 1, 119),
    "PostToolBatch": (2, 1, 358),
    "Notification": (1, 0, 38),
    "Elicitation": (2, 1, 76),
    "ElicitationResult": (2, 1, 76),
    "SubagentStart": (2, 0, 43),
    "SubagentStop": (1, 0, 41),
    "Interrupt": (2, 1, 358),
    "Stop": (1, 0, 38),
    "StopFailure": (2, 1, 78),
    "SessionEnd": (1, 0, 85),
}
_ASSUMED_VERSION = (2, 1, 119)
# The relay lets a hold last this long only while Claude Code's own prompt is showing.
_HOLD_SECONDS = 24 * 3600

_ENABLE = "CLAUDE_CODE_ENABLE_TELEMETRY"
_ENDPOINT = "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"
_HEADERS = "OTEL_EXPORTER_OTLP_LOGS_HEADERS"
# The query tells this endpoint from one that the user set to the same hub.
_LOGS_ROUTE = "/v1/logs?from=livehub-connect"
_LOGS = {
    "OTEL_LOGS_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
    "OTEL_LOGS_EXPORT_INTERVAL": "500",
    "OTEL_LOG_ASSISTANT_RESPONSES": "1",
    # Or a frozen hub would hold up its exit for 2 s.
    "CLAUDE_CODE_OTEL_SHUTDOWN_TIMEOUT_MS": "400",
}
# A variable that holds the user's own choice of whether, where or what to export.
_TELEMETRY = re.compile(rf"{_ENABLE}|OTEL_(\w+_EXPORTER|EXPORTER_\w+|LOGS?_\w+)")


def _default_path() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"


def _add(text: str, connection: Connection) -> str:
    hook: Json = {"type": "command", "command": connection.command, "timeout": 5}
    if connection.windows:
        hook = {"type": "http", "url": connection.hook_url, "timeout": 2}
        hook |= {"headers": connection.headers} if connection.headers else {}
    hooks = dict.fromkeys(connection.known_hooks(_HOOKS, _ASSUMED_VERSION), hook)
    if connection.windows and "SessionStart" in hooks:
        # Claude Code runs no HTTP hook at the start of a session.
        command = curl_command(connection.hook_url, connection.spool)
        hooks["SessionStart"] = {"type": "command", "command": command, "timeout": 5}
    if connection.control:
        if "PermissionRequest" not in hooks:
            raise InvalidInputError("cannot take --control until Claude Code is upgraded")
        held = {"command": connection.hold_command, "timeout": _HOLD_SECONDS}
        hooks["PermissionRequest"] = hook | held
        hooks["SessionStart"] = hook | {"command": connection.start_command}
        hooks["PreToolUse"] = hook | {"command": connection.check_command}
        connection.notes.append(
            "A background sub-agent's prompt shows in the terminal only once the hub has had "
            f"{BLOCKING_SECONDS} s to answer, or is found to be away."
        )
    settings = json_settings.with_hooks(json_settings.parse(text), hooks)
    return json_settings.rewrite(text, _with_logs(settings, connection))


def _remove(text: str) -> str:
    settings = json_settings.without_hooks(json_settings.parse(text))
    return json_settings.rewrite(text, _without_logs(settings))


def _env(settings: Json) -> Json:
    env = settings.get("env", {})
    if not isinstance(env, dict):
        raise InvalidInputError('should have an object under "env"')
    return env


def _own_telemetry(settings: Json) -> str | None:
    """A variable of the user's that the hub's would override, from wherever it is set."""
    files = [settings]
    # A project's settings override the user's own.
    with contextlib.suppress(OSError, ValueError):
        text = _default_path().expanduser().read_text(encoding="utf-8-sig")
        files.append({"env": _env(json_settings.parse(text))})
    names = [name for file in files for name in _env(_without_logs(file))]
    # A command that Claude Code itself runs inherits some of what this wrote before.
    if not os.environ.get("CLAUDECODE") or all(file == _without_logs(file) for file in files):
        names += os.environ
    return next(filter(_TELEMETRY.fullmatch, names), None)


def _with_logs(settings: Json, connection: Connection) -> Json:
    theirs = _own_telemetry(settings)
    settings = _without_logs(settings)
    if theirs:
        connection.notes.append(
            f"{theirs} is set, so your telemetry was left as it is. For tokens and cost, have your "
            f"collector also send Claude Code's logs to {connection.base_url}/v1/logs."
        )
        return settings
    logs = {_ENABLE: "1", _ENDPOINT: connection.base_url + _LOGS_ROUTE, **_LOGS}
    for name, value in connection.headers.items():
        logs[_HEADERS] = f"{name}={value}"
    env = _env(settings)
    return {**settings, "env": env | {name: logs[name] for name in logs if name not in env}}


def _without_logs(settings: Json) -> Json:
    env = _env(settings)
    if not str(env.get(_ENDPOINT)).endswith(_LOGS_ROUTE):
        return settings
    ours = {_ENDPOINT, _HEADERS, *(name for name in _LOGS if env.get(name) == _LOGS[name])}
    kept = {name: value for name, value in env.items() if name not in ours}
    # An exporter that the user has added since needs telemetry to stay on.
    if not any(name.endswith("_EXPORTER") for name in kept):
        kept.pop(_ENABLE, None)
    if kept:
        return {**settings, "env": kept}
    return {key: value for key, value in settings.items() if key != "env"}


PROGRAM = Program("claude-code", "Claude Code", "claude", _default_path, _add, _remove)
