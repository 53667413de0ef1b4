import pytest

from hub.engine import records
from hub.wire.alerts import Matchers, NewSilence
from hub.wire.decisions import Timing
from tests.engine.bench import HOUR, MINUTE, SECOND, Bench, rule
from tests.support import event, tool_end, tool_start


def fires_after(bench, ms, kind):
    """The alert fires at exactly this time, and not a millisecond before."""
    heard = bench.heard()
    bench.advance(ms - 1)
    assert bench.heard() == heard
    bench.advance(1)
    assert bench.heard() == [*heard, (kind, "firing")]
    return bench.announced[-1]


def teach(bench, *durations, **end):
    for ms in durations:
        bench.send(tool_start(), tool_end(durationMs=ms, **end))


def threshold(bench, **start):
    bench.send(tool_start("probe", **start))
    return bench.run()["tools"][-1]["thresholdMs"]


def test_slow_fires_once_despite_progress_and_resolves(bench):
    teach(bench, 2000, 2000)
    bench.send(tool_start())
    bench.advance(MINUTE)
    bench.send(event("tool_progress", toolCallId="c1", message="half"))
    alert = fires_after(bench, MINUTE, "tool_slow")
    assert alert.message == (
        "search has run 2 min and passed its 2 min threshold; usually 2 s over 2 calls."
    )
    assert (alert.severity, alert.tool_call_id, alert.threshold_ms) == ("warning", "c1", 120_000)
    assert alert.link == f"runs/{bench.run()['id']}"
    bench.advance(HOUR)
    bench.send(tool_end())
    assert bench.heard() == [("tool_slow", "firing"), ("tool_slow", "ok")]
    assert bench.announced[1].id == alert.id


@pytest.mark.parametrize("ending", [tool_end(), event("run_end"), event("run_start", "r2")])
def test_slow_does_not_fire_for_a_closed_call(bench, ending):
    bench.send(tool_start(), ending)
    bench.advance(HOUR)
    assert bench.heard() == []


def test_a_wait_pauses_the_timer_and_leaves_it_the_time_that_was_left():
    bench = Bench(rules=(rule("input_needed", enabled=False),))
    bench.send(tool_start(slowAfterMs=10 * SECOND))
    bench.advance(4 * SECOND)
    bench.send(event("wait_start"), event("wait_start", toolCallId="c1"), event("wait_end"))
    bench.advance(HOUR)
    bench.send(event("wait_end", toolCallId="c1"))
    fires_after(bench, 6 * SECOND, "tool_slow")


def test_the_producers_clock_gives_only_the_time_in_its_buffer(bench):
    long_ago = 946_684_800_000
    bench.send(tool_start(meta={"wallClockMs": long_ago}), sent_at_ms=long_ago + 20 * SECOND)
    fires_after(bench, 100 * SECOND, "tool_slow")


def test_a_call_overdue_on_arrival_gets_a_moment_for_its_end(bench):
    bench.send(tool_start(meta={"wallClockMs": 1}), sent_at_ms=HOUR)
    fires_after(bench, SECOND, "tool_slow")


def test_the_threshold_is_learned_for_each_agent_and_tool():
    bench = Bench(slow_default=9000, slow_floor=100)
    teach(bench, 10, 300)
    assert threshold(bench) == 9000
    teach(bench, 400, error=True)
    assert threshold(bench) == 800
    assert threshold(bench, name="other") == 9000
    assert threshold(bench, slowAfterMs=5) == 5
    teach(bench, *[10] * 199)
    assert threshold(bench) == 800
    teach(bench, 10)
    assert threshold(bench) == 100


def test_imported_timing_counts_until_there_are_200_samples():
    bench = Bench(slow_floor=1)
    bench.apply(records.ImportTiming("w1", {"search": Timing(5, 90, 140, 4)}))
    assert threshold(bench) == 180
    teach(bench, *[10] * 199)
    assert threshold(bench) == 180
    teach(bench, 10)
    assert threshold(bench) == 20


def test_later_rules_win_where_their_patterns_match():
    rules = (
        rule("tool_slow", after=7000),
        rule("tool_slow", agent="w*", tool="se*", after=50, severity="critical"),
        rule("tool_slow", agent="someone else", after=1),
        rule("tool_slow", tool="[x]?", enabled=False),
    )
    bench = Bench(rules=rules)
    assert [threshold(bench, name=name) for name in ("xy", "[x]?", "search")] == [7000, None, 50]
    assert fires_after(bench, 50, "tool_slow").severity == "critical"


def test_no_slow_alerts_arms_no_timer_for_a_call():
    bench = Bench(slow_alerts=False)
    teach(bench, *[50] * 20)
    timers = len([*bench.engine.context.timers])
    assert threshold(bench, slowAfterMs=5) is None
    assert len([*bench.engine.context.timers]) == timers


@pytest.mark.parametrize(("usual", "after"), [(50, 5 * SECOND), (4 * SECOND, 12 * SECOND)])
def test_unusual_fires_long_before_slow(bench, usual, after):
    teach(bench, *[usual] * 20)
    bench.send(tool_start())
    assert fires_after(bench, after, "tool_unusual").severity == "info"
    fires_after(bench, 2 * MINUTE - after, "tool_slow")
    bench.send(tool_end(error=True))
    assert sorted(bench.heard()[2:]) == [("tool_slow", "error"), ("tool_unusual", "error")]


def test_unusual_needs_20_samples(bench):
    teach(bench, *[50] * 19)
    bench.send(tool_start())
    fires_after(bench, 2 * MINUTE, "tool_slow")


def test_a_stream_that_stalls_alerts_until_it_resumes(bench):
    bench.send(event("llm_start", model="m"))
    for _ in range(10):
        bench.advance(59 * SECOND)
        bench.send(event("token", content="x"))
    alert = fires_after(bench, MINUTE, "llm_stalled")
    assert alert.message == "m has been silent for 60 s after 10 tokens."
    bench.send(event("token", content="x"))
    assert bench.heard()[-1] == ("llm_stalled", "resumed")
    fires_after(bench, MINUTE, "llm_stalled")


def test_a_call_with_no_token_gets_five_minutes(bench):
    bench.send(event("llm_start"))
    fires_after(bench, 5 * MINUTE, "llm_stalled")
    bench.send(event("llm_end"))
    assert bench.heard()[-1] == ("llm_stalled", "ok")


def call(bench, args, result="same"):
    bench.send(tool_start(args=args), tool_end(result=result))


def test_a_loop_fires_once_whatever_the_key_order_and_ends_when_it_stops(bench):
    call(bench, {"a": 1, "b": {"c": 2, "d": 3}})
    call(bench, {"b": {"d": 3, "c": 2}, "a": 1})
    assert bench.heard() == []
    for _ in range(2):
        call(bench, {"a": 1, "b": {"c": 2, "d": 3}})
    for n in range(27):
        call(bench, n)
    assert bench.heard() == [("tool_loop", "firing")]
    call(bench, "one more")
    assert bench.heard()[1:] == [("tool_loop", "stopped repeating")]


def test_polling_rare_repeats_and_calls_without_content_are_no_loop(bench):
    for n in range(60):
        call(bench, {"job": 1}, "same" if n % 15 == 0 else n)
    teach(bench, 1, 1, 1)
    assert bench.heard() == []


def test_input_needed(bench):
    bench.send(event("wait_start"))
    bench.advance(29 * SECOND)
    bench.send(event("wait_end"), event("wait_start", reason="Deploy?"))
    alert = fires_after(bench, 30 * SECOND, "input_needed")
    assert (alert.severity, alert.message) == ("info", "w1 has waited 30 s for a person: Deploy?")
    bench.send(event("wait_end"))
    assert bench.heard()[1:] == [("input_needed", "answered")]


@pytest.mark.parametrize("budget", [{"cost_usd": 2}, {"tokens": 200}])
def test_a_budget_fires_once_it_is_passed(budget):
    bench = Bench(rules=(rule("budget_exceeded", **budget),))
    for heard in (0, 0, 1, 1):
        bench.send(
            event("llm_start"), event("llm_end", costUsd=1, usage={"input": 60, "output": 40})
        )
        assert bench.heard() == [("budget_exceeded", "firing")] * heard
    bench.send(event("run_end"))
    assert bench.heard()[1:] == [("budget_exceeded", "run completed")]


def test_a_time_budget_leaves_out_waits():
    bench = Bench(rules=(rule("budget_exceeded", duration=20 * SECOND),))
    bench.send(event("turn_start"), event("wait_start"))
    bench.advance(25 * SECOND)
    bench.send(event("wait_end"))
    fires_after(bench, 20 * SECOND, "budget_exceeded")


def test_a_failure_fires_until_a_later_run_completes(bench):
    sibling = {"concurrent": True}
    bench.send(tool_start(run="sibling", meta=sibling), event("error.fatal", error="boom"))
    assert (bench.announced[0].severity, bench.announced[0].message) == (
        "critical",
        "w1 failed: boom",
    )
    bench.send(event("run_end", "sibling"), event("run_end", "r2", status="cancelled"))
    assert bench.heard() == [("run_failed", "firing")]
    bench.send(event("run_end", "r3"))
    assert bench.heard()[1:] == [("run_failed", "recovered")]


def test_a_failure_expires(bench):
    bench.send(event("run_end", status="failed"))
    bench.advance(HOUR)
    assert bench.heard() == [("run_failed", "firing"), ("run_failed", "expired")]


def test_one_alert_stands_for_all_of_a_lost_sources_calls(bench):
    bench.send(*(tool_start(run=run, meta={"sessionId": run}) for run in "abc"))
    bench.leave()
    alert = fires_after(bench, 30 * SECOND, "source_lost")
    assert alert.message == "Source w1 left and stayed away for 30 s, with 3 runs and 3 calls open."
    bench.advance(30 * MINUTE)
    bench.join()
    assert bench.heard()[1:] == [("source_lost", "source returned")]


def test_a_later_loss_from_a_shared_source_gets_its_own_alert(bench):
    for agent, gap in (("a", SECOND), ("b", 20 * MINUTE), ("c", HOUR)):
        bench.send(event("turn_start", agent, {"agent": agent}), source="http", socket=False)
        bench.advance(gap)
    told = [(alert.agent, alert.resolution) for alert in bench.announced]
    assert told == [("a", None), ("b", None), ("c", None)]


def test_an_agents_runs_that_fall_silent_in_turn_are_one_incident(bench):
    for run in "abc":
        bench.send(event("turn_start", run, {"sessionId": run}), source="http", socket=False)
        bench.advance(SECOND)
    bench.advance(HOUR)
    (incident,) = (each.public for each in bench.engine.state.incidents.values())
    assert incident.message == "http has lost its source. 3 runs of http in 2 s."


def test_every_agent_of_a_lost_source_is_named(bench):
    agents = [f"a{n:04}" for n in range(1200)]
    bench.send(*(tool_start(run=name, meta={"agent": name}) for name in agents))
    bench.leave()
    bench.advance(MINUTE)
    assert [one.evidence["agents"] for one in bench.announced] == [agents[:1000], agents[1000:]]


def test_a_source_that_leaves_no_work_open_is_not_lost(bench):
    bench.send(event("run_start"))
    bench.leave()
    bench.advance(HOUR)
    assert bench.heard() == []


@pytest.mark.parametrize(
    ("kind", "events"),
    [
        ("tool_slow", [tool_start()]),
        ("tool_unusual", [tool_start(), tool_end()] * 20 + [tool_start(slowAfterMs=HOUR)]),
        ("llm_stalled", [event("llm_start")]),
        ("tool_loop", [tool_start(args=1), tool_end()] * 3),
        ("input_needed", [event("wait_start")]),
        ("run_failed", [event("error.fatal")]),
        ("source_lost", [event("turn_start")]),
    ],
)
@pytest.mark.parametrize(("agent", "fires"), [("w*", False), ("x*", True)])
def test_each_rule_can_be_turned_off_by_agent(kind, events, agent, fires):
    bench = Bench(rules=(rule(kind, agent=agent, enabled=False),))
    bench.send(*events)
    bench.advance(6 * MINUTE)
    bench.leave()
    bench.advance(MINUTE)
    assert ((kind, "firing") in bench.heard()) is fires


def silence(bench, ms, **matchers):
    bench.apply(records.AddSilence("s", NewSilence(Matchers(**matchers), ms)))


def test_a_silenced_alert_is_recorded_and_delivered_only_if_it_outlasts_the_silence(bench):
    silence(bench, 10 * MINUTE, tool_name="sea*")
    bench.send(tool_start("ends"), tool_start("hangs"))
    bench.advance(5 * MINUTE)
    assert [f.alert.silenced for f in bench.engine.state.firing.values()] == [True, True]
    bench.send(tool_end("ends"))
    assert fires_after(bench, 5 * MINUTE, "tool_slow").tool_call_id == "hangs"
    assert len(bench.announced) == 1


def test_whoever_heard_an_alert_hears_its_end_despite_a_silence(bench):
    bench.send(tool_start())
    alert = fires_after(bench, 2 * MINUTE, "tool_slow")
    silence(bench, HOUR, kind="*")
    bench.apply(records.Acknowledge(alert.id))
    bench.send(tool_end())
    assert bench.heard() == [("tool_slow", "firing"), ("tool_slow", "ok")]
    assert bench.announced[1].acknowledged_at_ms == bench.now


def test_after_a_restart_producers_get_time_to_catch_up(bench):
    bench.send(tool_start("fired", slowAfterMs=1), tool_start("ends"), tool_start("hangs"))
    fires_after(bench, 1, "tool_slow")
    bench.restart(down_for=HOUR)
    bench.advance(20 * SECOND)
    bench.join()
    bench.send(tool_end("ends"))
    assert fires_after(bench, 10 * SECOND, "tool_slow").tool_call_id == "hangs"
    bench.advance(HOUR)
    assert len(bench.announced) == 2


def test_after_a_restart_a_source_that_stays_away_raises_one_alert(bench):
    bench.send(tool_start(), event("llm_start"))
    bench.restart(down_for=HOUR)
    fires_after(bench, 30 * SECOND, "source_lost")


@pytest.mark.parametrize(
    ("matchers", "heard"),
    [({"agent": "a"}, 1), ({"run_id": "a"}, 1), ({"agent": "*"}, 0), ({"source": "w1"}, 0)],
)
def test_a_lost_source_is_silenced_only_if_all_its_runs_are(bench, matchers, heard):
    silence(bench, HOUR, **matchers)
    bench.send(*(tool_start(run=name, meta={"agent": name}) for name in "ab"))
    bench.leave()
    bench.advance(MINUTE)
    assert bench.heard() == [("source_lost", "firing")] * heard


def test_a_silenced_loss_does_not_hide_another_agent_s_just_after_it():
    bench = Bench(silent_after=MINUTE)
    silence(bench, HOUR, agent="a")
    for name in "ab":
        bench.send(event("turn_start", name, {"agent": name}), source="http", socket=False)
        bench.advance(SECOND)
    bench.advance(30 * MINUTE)
    assert [(alert.kind, alert.agent) for alert in bench.announced] == [("source_lost", "b")]


def finished(name, id, result="same"):
    return tool_start(id, name, args={}), tool_end(id, result=result)


def test_a_loop_rule_for_one_tool_leaves_the_others_alone():
    bench = Bench(rules=(rule("tool_loop", tool="poll", window=3),))
    for round in range(3):
        bench.send(*finished("search", "s"), *finished("poll", "p"), *finished("wait", "w"))
        bench.send(*finished("poll", "p", result="later"))
        assert len(bench.announced) == (2 if round == 2 else 0)
    assert [alert.tool_name for alert in bench.announced] == ["search", "wait"]
    bench.send(*finished("poll", "p"))
    assert [alert.state for alert in bench.announced] == ["firing", "firing"]


def test_the_same_check_after_each_new_edit_is_no_loop(bench):
    for n in range(10):
        bench.send(*finished("edit", "e", result=n), *finished("check", "c"))
    assert bench.heard() == []
    bench.send(*finished("check", "c"), *finished("check", "c"))
    assert bench.heard() == [("tool_loop", "firing")]


def test_a_cycle_of_the_same_few_calls_is_a_loop(bench):
    for name in "abcabc":
        bench.send(*finished(name, name))
    assert bench.heard() == []
    bench.send(*finished("a", "a"))
    assert bench.heard() == [("tool_loop", "firing")]


def test_progress_holds_off_a_stall_and_counts_no_token(bench):
    bench.send(event("llm_start"), event("token", content="Hi"))
    for _ in range(10):
        bench.advance(50 * SECOND)
        bench.send(event("llm_progress", message="Writing the arguments of save"))
    (call,) = bench.run()["llm"]
    assert (bench.heard(), call["tokens"], call["progress"][-4:]) == ([], 1, "save")
    bench.advance(MINUTE)
    bench.send(event("llm_progress"))
    assert bench.heard() == [("llm_stalled", "firing"), ("llm_stalled", "resumed")]


def test_a_quiet_run_of_a_source_that_is_sending_is_called_that_and_keeps_its_alert(bench):
    bench.send(tool_start(), source="http", socket=False)
    for n in range(3):
        bench.advance(25 * MINUTE)
        bench.send(event("run_end", f"other{n}", {"concurrent": True}), source="http", socket=False)
    assert bench.heard() == [("tool_slow", "firing"), ("run_quiet", "firing")]
    assert (bench.status(), bench.run()["endReason"]) == ("lost", "it was quiet for 60 min")
    bench.send(tool_end(), source="http", socket=False)
    assert bench.heard()[2:] == [("run_quiet", "resumed"), ("tool_slow", "ok")]
