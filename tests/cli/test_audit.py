"""`audit`."""

from tests.cli.commands import HOSTILE, assert_only_text, livehub
from tests.node.clients import request


def test_it_lists_and_filters_who_did_what(hub):
    assert "No entries yet." in livehub(hub.url, "audit").out
    silence = livehub(hub.url, "silence", "add", "--tool", "search", "--json").json
    request(hub, "PUT", "/api/timing", params={"agent": HOSTILE}, json={})

    table = livehub(hub.url, "audit").out
    assert table.index("timing.import") < table.index("silence.add")
    assert_only_text(table)
    (entry,) = livehub(hub.url, "audit", "--action", "silence", "--json").json["entries"]
    assert entry == {
        "atMs": silence["createdAtMs"],
        "by": "admin",
        "action": "silence.add",
        "target": silence["id"],
    }
    assert "No entries match." in livehub(hub.url, "audit", "--by", "ana").out
