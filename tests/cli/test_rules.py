"""`livehub rules`."""

from tests.cli.commands import HOSTILE, livehub
from tests.support import event, tool_start


def test_a_rule_is_tried_added_changed_and_removed(hub):
    hub.send([tool_start("a"), tool_start("b"), event("run_end")])
    (run,) = hub.get("/api/runs")["runs"]
    tried = livehub(hub.url, "rules", "try", "budget_exceeded", "calls=1", "--last", "1h").out
    assert "the 1 run of the last 1h would have raised 1 budget_exceeded alert." in tried
    assert run["id"] in tried

    keys = ("agent=007", "cost_usd=2.5", "enabled=true", "duration=1h")
    added = livehub(hub.url, "rules", "add", "budget_exceeded", *keys, "--json").json
    rule = {"kind": "budget_exceeded", "agent": "007", "cost-usd": 2.5, "enabled": True}
    assert added["rule"] == rule | {"duration": "1h"}
    livehub(hub.url, "rules", "change", added["id"], "duration=", "calls=9")
    assert livehub(hub.url, "rules", "--json").json["rules"][0]["rule"] == rule | {"calls": 9}
    assert "budget_exceeded agent=007 cost-usd=2.5" in livehub(hub.url, "rules", "list").out
    assert livehub(hub.url, "rules", "remove", added["id"]).code == 0
    assert livehub(hub.url, "rules").out.startswith("No rules")


def test_mistakes_are_named_and_text_stays_text(hub):
    for args, words in [
        (("add", "tool_slow", "after"), "Expected KEY=VALUE"),
        (("add", "tool_slow", "after=20"), "expected a duration"),
        (("change", "nope", "after=1m"), "No rule has the id"),
        (("try", "source_lost"), "cannot be tried"),
    ]:
        result = livehub(hub.url, "rules", *args)
        assert (result.code, words in result.err) == (1, True), result.err
    said = livehub(hub.url, "rules", "add", "tool_slow", f"tool={HOSTILE}").out
    assert "[bold]" in said
    assert "\x1b" not in said + livehub(hub.url, "rules").out
