"""A node removes its copy only once that is safe."""

from types import SimpleNamespace

import pytest

from hub.node.cluster.holding import Holding
from hub.node.cluster.roster import Copy, Member, Placement, Report, Roster

LEAVING_AT = 10
WHOLE = Copy("whole", "log")


@pytest.mark.parametrize(
    ("other", "revision", "is_alive", "lets_go"),
    [
        (WHOLE, LEAVING_AT + 1, True, True),
        (WHOLE, LEAVING_AT - 1, True, False),
        (WHOLE, LEAVING_AT + 1, False, False),
        (Copy("copying"), LEAVING_AT + 1, True, False),
        (Copy("leaving", "log"), LEAVING_AT + 1, True, False),
        (Copy("whole", "another log"), LEAVING_AT + 1, True, False),
        (Copy("whole", "log", since_ms=1), LEAVING_AT + 1, True, False),
    ],
)
def test_each_new_holder_must_have_all_that_it_has(other, revision, is_alive, lets_go):
    roster, let_go = Roster(), []
    roster.placement = Placement(projects={"p": ["ready", "other"]})
    roster.members = {
        id: Member(id, Report(id, "1", 0, 2, {"p": copy}), *facts)
        for id, copy, *facts in (
            ("ready", WHOLE, LEAVING_AT + 2, True),
            ("other", other, revision, is_alive),
        )
    }
    supervisor = SimpleNamespace(let_go=lambda: let_go.append("p"))
    Holding(roster, "old").act({"p": supervisor}, {"p": Copy("leaving", "log")}, LEAVING_AT)
    assert bool(let_go) == lets_go
