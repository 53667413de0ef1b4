"""What a running hub takes from a settings file that has been read again."""

from dataclasses import fields, replace
from typing import NamedTuple, TypeVar

from hub.settings.options import OPTIONS, PROJECT_OPTIONS, ProjectSettings, Settings
from hub.settings.tokens import DEFAULT_PROJECT

S = TypeVar("S", bound=ProjectSettings)

# These options, and every table, apply at once. The others shape what is already open.
_RELOADED = {
    *("token", "ingest_token", "read_token"),
    *("slow_alerts", "slow_default", "slow_floor", "slow_min_samples", "slow_multiplier"),
    *("lost_after", "silent_after", "idle_after", "abandon_after"),
    *("webhook", "webhook_secret", "notify"),
}
_FIXED = [name for name in OPTIONS if name not in _RELOADED]


class Change(NamedTuple):
    settings: Settings
    projects: dict[str, ProjectSettings]
    # The keys that have changed in the file, and keep their old values until a restart.
    needs_restart: list[str]


def plan_change(now: Settings, running: dict[str, ProjectSettings], wanted: Settings) -> Change:
    # A new project must get the folder, address and cluster that the process is really using.
    of_the_hub = [name for name in _FIXED if name not in PROJECT_OPTIONS]
    projects = _keeping(of_the_hub, now, wanted).all_projects
    needs_restart = _differences(_FIXED, now, wanted)
    of_a_project = [item.name for item in fields(ProjectSettings) if item.name in _FIXED]
    for name in sorted(projects.keys() & running.keys()):
        if name != DEFAULT_PROJECT:
            changed = _differences(of_a_project, running[name], projects[name])
            needs_restart += [
                f"projects.{name}.{key}" for key in changed if key not in needs_restart
            ]
        projects[name] = _keeping(of_a_project, running[name], projects[name])
    for name in projects.keys() - running.keys():
        # The server goes on refusing larger frames, so producers must not be told to send them.
        max_frame = min(projects[name].max_frame, now.max_frame)
        projects[name] = replace(projects[name], max_frame=max_frame)
    return Change(_keeping(_FIXED, now, wanted), projects, needs_restart)


def _keeping(names: list[str], old: S, new: S) -> S:
    return replace(new, **{name: getattr(old, name) for name in names})


def _differences(names: list[str], old: ProjectSettings, new: ProjectSettings) -> list[str]:
    return [name.replace("_", "-") for name in names if getattr(old, name) != getattr(new, name)]
