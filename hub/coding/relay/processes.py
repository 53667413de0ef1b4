"""Finds the process that runs a tool call's command, among the agent's descendants.

No hook says that a person has approved a call, but its process appears only once they have.
"""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

_MAX_COMMANDS = 50
_SHELLS = ("", "sh", "bash", "zsh")
_HELPER_SECONDS = 0.8
# How far a process's start time may be off: the kernel counts it in ticks since boot.
_CLOCK_SLACK_SECONDS = 0.3


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def started_since(
    parent: psutil.Process | None, since: float, *, recursive: bool
) -> list[psutil.Process]:
    """Its living children, or all its descendants, that started at `since` or later."""
    if parent is None:
        return []
    earliest = since - _CLOCK_SLACK_SECONDS - _start_time_error()
    found = []
    with contextlib.suppress(psutil.Error):
        for child in parent.children(recursive=recursive):
            with contextlib.suppress(psutil.Error):
                if child.create_time() >= earliest and is_alive(child):
                    found.append(child)
    return found


def _start_time_error() -> float:
    """Linux's start times rest on a boot time in whole seconds, so they are early by this much."""
    if not psutil.LINUX:
        return 0
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()


@dataclass
class _Command:
    text: str
    since: float
    may_replace_shell: bool
    process: psutil.Process | None = None


class Commands:
    """The commands of one session's open tool calls."""

    def __init__(self) -> None:
        self._open: list[_Command] = []

    def expect(self, tool_input: Any, at: float, *, may_replace_shell: bool) -> None:
        text = _command_in(tool_input)
        if _words(text):
            self._open = [*self._open[1 - _MAX_COMMANDS :], _Command(text, at, may_replace_shell)]

    def forget(self, tool_input: Any) -> None:
        text = _command_in(tool_input)
        if same := [command for command in self._open if command.text == text]:
            self._open.remove(same[-1])

    def forget_unstarted(self) -> None:
        self._open = [command for command in self._open if command.process]

    def is_running_as(self, process: psutil.Process) -> bool:
        return any(command.process == process for command in self._open)

    def changes(self, agent: psutil.Process | None) -> Iterator[tuple[str, bool]]:
        """Each command that has started (True) or exited (False) since the last call."""
        for command in list(self._open):
            if command.process is None:
                command.process = self._find(command, agent)
                if command.process:
                    yield command.text, True
            elif not is_alive(command.process):
                self._open.remove(command)
                yield command.text, False

    def _find(self, command: _Command, agent: psutil.Process | None) -> psutil.Process | None:
        for process in started_since(agent, command.since, recursive=True):
            with contextlib.suppress(psutil.Error):
                if not self.is_running_as(process) and _runs(process, command):
                    return process
        return None


def _runs(process: psutil.Process, command: _Command) -> bool:
    wanted, arguments = _words(command.text), " ".join(process.cmdline())
    if wanted in _words(arguments):
        return True
    # A shell becomes the last program of `cd app && make`, and only that program's name is left.
    # It is the second word if it is a script. The agent's own helpers, such as git, end sooner.
    names = (_words(Path(word).name) for word in arguments.split()[:2] if not word.startswith("-"))
    age = time.time() - process.create_time() - _start_time_error()
    is_named = any(name.strip() not in _SHELLS and name in wanted for name in names)
    return command.may_replace_shell and is_named and age >= _HELPER_SECONDS


def _command_in(tool_input: Any) -> str:
    command = tool_input.get("command") if isinstance(tool_input, dict) else None
    return command if isinstance(command, str) else ""


def _words(command: str) -> str:
    """Programs wrap a command in a shell's and quote it anew, which leaves only its words alike."""
    words = re.findall(r"\w+", command)
    return f" {' '.join(words)} " if words else ""
