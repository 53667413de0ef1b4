"""`livehub check`: reads a settings file as a hub would, and starts nothing."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hub.cli.display.terminal import print_table, say
from hub.project import check_projects
from hub.settings import load_settings


def check(config: Annotated[Path, Parameter(env_var="HUB_CONFIG")]) -> None:
    """Check a settings file, with the HUB_* variables, without starting a hub.

    It writes nothing and asks no server, so it cannot tell whether an address answers.

    Parameters
    ----------
    config
        The TOML file.
    """
    settings = load_settings({"config": config})
    projects = settings.all_projects
    check_projects(projects)
    say(f"{config} is valid.")
    if settings.projects:
        rows = []
        for name, project in projects.items():
            tokens = [token.name for token in settings.all_tokens if token.grant.covers(name)]
            targets = len(project.targets) + len(project.webhook) + len(project.notify)
            rows.append((name, str(len(project.rules)), str(targets), ", ".join(tokens)))
        print_table(("project", "rules", "targets", "*tokens"), rows)
