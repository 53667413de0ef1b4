"""Chooses the nodes that hold each project.

No node holds two projects more than another that could take one of them. A placement that is so
already stays as it is, and a new node gets its share and no more.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

Placed = dict[str, list[str]]


def place(
    before: Mapping[str, Sequence[str]],
    able: Mapping[str, Sequence[str]],
    stored: Collection[tuple[str, str]],
    copies: int,
) -> Placed:
    """`able` has the nodes that could hold each project. `stored` says which have its files."""
    placed = {
        project: [node for node in before.get(project, ()) if node in nodes][:copies]
        for project, nodes in sorted(able.items())
    }
    kept = {(project, node) for project, nodes in placed.items() for node in nodes}
    load = Counter(node for _, node in kept)
    # Two nodes that share all their projects would take them all down together.
    shared = Counter((a, b) for nodes in placed.values() for a in nodes for b in nodes)

    def add(project: str, node: str) -> None:
        for other in placed[project]:
            shared.update([(node, other), (other, node)])
        placed[project].append(node)
        load[node] += 1

    def free(project: str) -> list[str]:
        return [node for node in able[project] if node not in placed[project]]

    def overlap(project: str, node: str) -> int:
        return sum(shared[node, other] for other in placed[project])

    for project, nodes in placed.items():
        while len(nodes) < copies and free(project):
            options = [
                ((project, node) not in stored, load[node], overlap(project, node), node)
                for node in free(project)
            ]
            add(project, min(options)[-1])

    while True:
        moves = [
            (
                load[to] - load[off],
                (project, off) in kept,
                (project, to) not in stored,
                overlap(project, to),
                (project, off, to),
            )
            for project, nodes in placed.items()
            for to in free(project)
            for off in nodes
            if load[off] - load[to] > 1
        ]
        if not moves:
            return placed
        project, off, to = min(moves)[-1]
        placed[project].remove(off)
        load[off] -= 1
        add(project, to)
