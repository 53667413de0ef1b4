import pytest

from hub.engine import records
from hub.engine.blocks import store
from hub.engine.blocks.enforcement import list_blocks
from hub.wire.block_index import BlockIndex
from hub.wire.blocks import ABILITIES, Confirmation, NewBlock
from tests.engine.bench import HOUR, MINUTE, SECOND, Bench, packed, rule
from tests.support import event, tool_end, tool_start


def add(bench, id="b", effect="deny", duration_ms=None, **matchers):
    return bench.apply(records.AddBlock(id, NewBlock(matchers, effect, duration_ms), "ana"))


def listed(bench):
    return list_blocks(bench.engine.context, bench.now)


def held(bench, source="w1"):
    return bench.engine.context.blocks.set_for(source, bench.now)


def stops(bench, name, kind="model", agent="shop", **labels):
    return bool(BlockIndex(held(bench).blocks, "w1", 0).find(kind, name, agent, labels, 0))


def join(bench, source, epoch):
    bench.join(source)
    bench.apply(records.EpochsChanged("node", source, came=epoch, went=""))


def confirm(bench, source, epoch=None, enforces=ABILITIES, **more):
    said = Confirmation(**{"version": held(bench).version, "enforces": enforces, **more})
    bench.send(source=source, socket=epoch is not None, epoch=epoch or "", blocks=said)


def spend(bench, run, usd, agent="shop", **labels):
    meta = {"agent": agent, "labels": labels, "concurrent": True}
    ended = event("llm_end", run, costUsd=usd), event("run_end", run)
    bench.send(event("llm_start", run, meta, model="m"), *ended)


def test_a_block_survives_a_restart_and_ends_on_time():
    bench = Bench()
    add(bench, duration_ms=MINUTE, toolName="deploy")
    first = held(bench).version
    bench.restart(down_for=20 * SECOND)
    assert [block.ends_in_ms for block in held(bench).blocks] == [40 * SECOND]
    bench.advance(40 * SECOND - 1)
    assert held(bench).version == first
    bench.advance(1)
    assert not bench.engine.state.blocks.in_force
    assert held(bench).version != first


def test_a_source_enforces_a_block_only_once_each_of_its_processes_has_confirmed_it():
    bench = Bench()
    bench.leave()
    join(bench, "pool", "one")
    confirm(bench, "pool", "one")
    add(bench, toolName="deploy")
    assert "not confirmed" in listed(bench)[0].reasons["pool"]
    confirm(bench, "pool", "one")
    assert listed(bench)[0].enforced_by == ["pool"]
    bench.apply(records.EpochsChanged("node", "pool", came="two"))
    assert listed(bench)[0].not_enforced_by == ["pool"]
    for version in ("otherhub-1", "hub-2", "hub-x", ""):
        confirm(bench, "pool", "two", version=version)
        assert listed(bench)[0].not_enforced_by == ["pool"]
    confirm(bench, "pool", "two")
    add(bench, "later", toolName="refund")
    assert [block.enforced_by for block in listed(bench)] == [[], ["pool"]]
    bench.leave("pool", clean=True)
    assert [block.enforcing + block.not_enforcing for block in listed(bench)] == [0, 0]


def test_a_source_is_held_to_what_it_says_it_can_do():
    bench = Bench()
    join(bench, "w1", "e")
    add(bench, "tool", toolName="deploy")
    add(bench, "hosted", toolName="web_*")
    add(bench, "ask", "ask", toolName="deploy")
    add(bench, "all")
    add(bench, "elsewhere", source="w2")
    confirm(bench, "w1", "e", ("deny_tool",), except_tools=("web_search",))
    assert {block.id: (block.enforced_by, block.reasons) for block in listed(bench)} == {
        "tool": (["w1"], {}),
        "hosted": ([], {"w1": "it cannot stop the tool web_search"}),
        "ask": ([], {"w1": "it cannot hold tool calls for approval"}),
        "all": ([], {"w1": "it cannot stop model calls"}),
        "elsewhere": ([], {}),
    }
    assert "elsewhere" not in [block.id for block in held(bench).blocks]


def test_a_source_that_lost_its_connection_with_work_open_is_not_enforcing_a_new_block():
    bench = Bench()
    join(bench, "w1", "e")
    add(bench, "known")
    confirm(bench, "w1", "e")
    bench.send(tool_start(), epoch="e")
    bench.leave()
    add(bench, "new")
    assert [block.not_enforced_by for block in listed(bench)] == [["w1"], []]


def test_with_no_socket_every_recent_sender_must_confirm():
    bench = Bench()
    bench.leave()
    add(bench)
    bench.send(tool_start(), tool_end(), event("run_end"), source="otlp", socket=False)
    confirm(bench, "hooks", version=None, sender="one")
    assert (listed(bench)[0].enforced_by, listed(bench)[0].not_enforced_by) == (["hooks"], ["otlp"])
    confirm(bench, "hooks", enforces=(), sender="two")
    assert listed(bench)[0].not_enforced_by == ["hooks", "otlp"]
    confirm(bench, "hooks", enforces=(), sender="two", left=True)
    assert listed(bench)[0].enforced_by == ["hooks"]
    bench.advance(10 * MINUTE)
    assert (listed(bench)[0].enforced_by, listed(bench)[0].not_enforced_by) == ([], [])


def test_a_block_on_the_model_that_answered_covers_the_name_that_is_asked_for():
    bench = Bench()
    add(bench, model="gpt-4o-2024-08-06")
    before = held(bench).version
    for asked in ("gpt-4o", "router"):
        bench.send(event("llm_start", model=asked), event("llm_end", model="gpt-4o-2024-08-06"))
    assert held(bench).version != before
    assert [stops(bench, name) for name in ("gpt-4o", "router", "gpt-4o-mini")] == [1, 0, 0]


def test_a_denied_model_call_is_no_error_and_has_no_unknown_cost():
    bench = Bench()
    bench.send(event("llm_start", model="m"), event("llm_end", denied=True, error="no more"))
    run, (call,) = bench.run(), bench.calls()
    assert (run["errors"], run["unpricedCalls"], run["callsWithoutUsage"]) == (0, 0, 0)
    assert (call["denied"], call["error"]) == (True, "no more")


def test_people_cannot_set_more_than_the_limit(monkeypatch):
    monkeypatch.setattr(store, "MAX_BLOCKS", 1)
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=1, action="block"),))
    add(bench, "one")
    assert "end some first" in add(bench, "two").refusals[0][1]
    spend(bench, "r1", 2)
    spend(bench, "r2", 2, agent="other")
    assert [block.by for block in listed(bench)] == ["rule:spend_exceeded", "ana"]
    assert "The rule has set no block" in bench.announced[-1].message


@pytest.mark.parametrize(
    ("options", "matchers"),
    [
        ({}, {"agent": "shop"}),
        ({"by": "all", "agent": "sh*"}, {"agent": "sh*"}),
        ({"by": "label:customer"}, {"label:customer": "acme"}),
        ({"by": "label:customer", "agent": "sh*"}, {"label:customer": "acme", "agent": "sh*"}),
    ],
)
def test_a_spending_limit_blocks_its_spender_until_its_alert_resolves(options, matchers):
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=1, action="block", **options),))
    spend(bench, "r1", 1, customer="acme")
    assert listed(bench) == []
    spend(bench, "r2", 0.5, customer="acme")
    bench.restart()
    (block,), (alert,) = listed(bench), bench.announced
    assert (block.matchers, block.alert_id) == (matchers, alert.id)
    assert alert.evidence["blockId"] == block.id
    assert "acme" not in block.comment
    bench.advance(HOUR + MINUTE)
    assert (listed(bench), bench.announced[-1].state) == ([], "resolved")


def test_a_customer_named_with_a_star_blocks_no_other():
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=1, by="label:c", action="block"),))
    spend(bench, "r1", 2, c="*")
    assert (stops(bench, "m", c="*"), stops(bench, "m", c="acme")) == (True, False)


def test_a_deleted_customer_leaves_no_name_and_is_blocked_again_if_they_spend():
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=1, by="label:c", action="block"),))
    spend(bench, "r1", 2, c="acme")
    bench.apply(records.DeleteRuns([records.RunName(bench.run()["id"], "w1", "r1")]))
    assert b"acme" not in packed(bench.engine.checkpoint())
    spend(bench, "r2", 0.1, c="acme")
    assert stops(bench, "m", c="acme")


def test_a_rules_block_that_a_person_ends_stays_ended():
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=1, action="block"),))
    spend(bench, "r1", 2)
    bench.apply(records.EndBlock(listed(bench)[0].id, "ana"))
    spend(bench, "r2", 2)
    assert listed(bench) == []


def test_alerts_about_one_tool_share_a_block_that_ends_with_the_last():
    bench = Bench(rules=(rule("tool_slow", after=SECOND, action="block"),))
    meta = {"agent": "shop", "concurrent": True}
    bench.send(tool_start(run="r1", meta=meta), tool_start(run="r2", meta=meta))
    bench.advance(SECOND)
    bench.send(tool_end(run="r1"))
    assert [block.matchers for block in listed(bench)] == [{"agent": "shop", "toolName": "search"}]
    bench.send(tool_end(run="r2"))
    assert listed(bench) == []


def test_the_runs_that_a_block_makes_fail_do_not_keep_it_in_force():
    bench = Bench(rules=(rule("run_failed", action="block"),))
    meta = {"agent": "shop", "concurrent": True}
    bench.send(event("error.fatal", "r1", meta, error="boom"))
    bench.advance(HOUR - MINUTE)
    denied = tool_start(run="r2", meta=meta), tool_end(run="r2", denied=True)
    bench.send(*denied, event("error.fatal", "r2", error="Denied"))
    assert len(listed(bench)) == 1
    bench.advance(MINUTE)
    assert listed(bench) == []


@pytest.mark.parametrize(
    ("error", "alerts"),
    [
        ("Denied: deploy was denied by a block: it drops tables", 0),
        ("Error: Denied by a block\n    at Run.tool (livehub.mjs:382:25)", 0),
        ("Denied: deploy was denied: nobody answered within 600 s", 1),
        (
            "Traceback (most recent call last):\nhub.client.Denied: deploy was denied by a block\n"
            "During handling of the above exception, another exception occurred:\n"
            "Traceback (most recent call last):\nKeyError: 'fallback'",
            1,
        ),
    ],
)
def test_a_failed_run_raises_an_alert_unless_its_error_is_a_blocks(error, alerts):
    bench = Bench()
    bench.send(tool_start(), tool_end(denied=True), event("error.fatal", error=error))
    assert bench.heard() == [("run_failed", "firing")] * alerts
