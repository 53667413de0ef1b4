"""The hub offers an approval only if the request is for the input that the call shows."""

import pytest

from hub.coding.dialects.state import Call, digest
from hub.coding.dialects.tool_calls import has_input


@pytest.mark.parametrize(
    ("shown", "added", "is_same"),
    [
        ({"command": "ls"}, {"description": "May I?"}, True),
        ({"command": "ls"}, {"command": "ls; rm a"}, False),
        ({"title": "A bug"}, {"description": "What another hook added"}, False),
    ],
)
def test_only_a_shell_request_may_add_its_reason(shown, added, is_same):
    call = Call("c1", "r1", "tool", digest(["tool", shown]), None)
    assert has_input(call, shown | added) == is_same
