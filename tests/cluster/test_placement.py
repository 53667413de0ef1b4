"""Projects spread evenly, and as few move as can."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from hub.node.cluster.placement import place

sizes = given(st.integers(1, 30), st.integers(1, 7), st.integers(1, 3))


def spread(before, projects, nodes, copies, stored=()):
    return place(before, {f"p{n}": nodes for n in range(projects)}, stored, copies)


def pairs(placed):
    return {(project, node) for project, nodes in placed.items() for node in nodes}


def assert_even(placed, nodes, copies):
    assert {len(set(holders)) for holders in placed.values()} == {min(copies, len(nodes))}
    load = Counter(node for _, node in pairs(placed))
    assert load.keys() <= set(nodes)
    assert max(load.values()) - min(load[node] for node in nodes) <= 1


@settings(max_examples=30)
@sizes
def test_each_new_node_takes_its_share_and_nothing_else_moves(projects, count, copies):
    placed, nodes = {}, []
    for new in (f"n{n}" for n in range(count)):
        nodes.append(new)
        before, placed = placed, spread(placed, projects, nodes, copies)
        assert_even(placed, nodes, copies)
        assert {node for _, node in pairs(placed) - pairs(before)} <= {new}
        assert spread(placed, projects, nodes, copies) == placed


@settings(max_examples=30)
@sizes
def test_the_projects_of_a_lost_node_spread_and_keep_a_holder(projects, count, copies):
    lost, *nodes = everyone = [f"n{n}" for n in range(count + 1)]
    before = spread({}, projects, everyone, copies)
    placed = spread(before, projects, nodes, copies)
    assert_even(placed, nodes, copies)
    assert len({pair for pair in pairs(before) - pairs(placed) if pair[1] != lost}) <= 1


def test_a_returning_node_gets_what_it_has_the_files_of():
    before = spread({}, 6, ["a", "b"], 1)
    stored = {(project, "c") for project in ("p4", "p5")}
    assert pairs(spread(before, 6, ["a", "b", "c"], 1, stored)) - pairs(before) == stored


def test_a_project_goes_only_where_it_can_open():
    assert place({"p": ["a", "b"]}, {"p": ["b", "c"], "q": ["c"]}, (), 2) == {
        "p": ["b", "c"],
        "q": ["c"],
    }
