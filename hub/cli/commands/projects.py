"""`livehub projects`: the projects that a token may read."""

from hub.cli.display.terminal import print_json, print_table
from hub.cli.options import AsJson
from hub.cli.remote import LOCAL, Remote
from hub.wire.status import ProjectList, ProjectStatus


def projects(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """List the projects that you may read, and what each is doing.

    To use one, end --url or HUB_URL with /p/NAME.
    """
    found = remote.get("/api/projects", ProjectList)
    if json:
        print_json(found)
    else:
        columns = ("project", "role", "running", "waiting", "alerts", "*problem")
        print_table(columns, map(_row, found.projects))


def _row(project: ProjectStatus) -> tuple[str, ...]:
    counts = (project.running, project.waiting, project.alerts_firing)
    shown = ("?" if count is None else str(count) for count in counts)
    return project.name, project.role, *shown, project.error or ""
