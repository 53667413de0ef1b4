"""`livehub projects`: the projects that a token may read."""

from hub.cli.display.terminal import print_json, print_table
from hub.cli.options import AsJson
from hub.cli.remote import LOCAL, Remote
from hub.wire.status import NodeStatus, ProjectList, ProjectStatus


def projects(*, json: AsJson = False, remote: Remote = LOCAL) -> None:
    """List the projects that you may read, what each is doing, and a cluster's nodes.

    To use one, end --url or HUB_URL with /p/NAME.
    """
    found = remote.get("/api/projects", ProjectList)
    if json:
        print_json(found)
        return
    where = () if found.nodes is None else ("*nodes",)
    columns = ("project", "role", "running", "waiting", "alerts", *where, "*problem")
    print_table(columns, map(_row, found.projects))
    if found.nodes is not None:
        print()
        print_table(("node", "state", "version", "*projects"), map(_node_row, found.nodes))


def _row(project: ProjectStatus) -> tuple[str, ...]:
    counts = (project.running, project.waiting, project.alerts_firing)
    shown = ("?" if count is None else str(count) for count in counts)
    where = () if project.nodes is None else (", ".join(project.nodes),)
    return project.name, project.role, *shown, *where, project.error or ""


def _node_row(node: NodeStatus) -> tuple[str, ...]:
    held = (
        name if state == "whole" else f"{name} ({state})" for name, state in node.projects.items()
    )
    return node.name, "up" if node.alive else "silent", node.version, ", ".join(held)
