import pytest

from hub.engine import records
from hub.wire.frames import Limits
from tests.engine.bench import DAY, HOUR, MINUTE, SECOND, Bench
from tests.support import event, tool_end, tool_start

SESSION = {"agent": "planner", "sessionId": "s1"}


def test_a_new_run_id_resets_its_runner_alone(bench):
    bench.send(tool_start(run="old"), tool_start(run="other", meta={"agent": "helper"}))
    bench.send(tool_start(run="elsewhere"), source="w2")
    bench.send(event("run_start", "new"), event("run_start", "newer"))
    statuses = [bench.status(run) for run in ("old", "new", "newer", "other", "elsewhere")]
    assert statuses == ["interrupted", "completed", "idle", "running", "running"]


def test_a_session_is_one_runner_across_sources(bench):
    bench.send(tool_start(meta=SESSION))
    bench.send(tool_start(meta=SESSION), source="w2")
    assert (bench.status(source="w1"), bench.status(source="w2")) == ("interrupted", "running")


@pytest.mark.parametrize("exempt", [{"concurrent": True}, {"parentRunId": "anyone"}])
def test_exempt_runs_neither_cause_nor_suffer_a_reset(bench, exempt):
    bench.send(tool_start(run="a"), tool_start(run="exempt", meta=exempt))
    assert bench.status("a") == "running"
    bench.send(tool_start(run="b"))
    assert bench.status("exempt") == "running"


def test_a_retired_run_that_keeps_working_earns_one_notice(bench):
    bench.send(tool_start(run="old"), tool_start(run="new"))
    receipt = bench.send(*(tool_start(id, run="old") for id in "abcd"))
    (notice,) = receipt.notices
    assert "sessionId" in notice
    assert "concurrent" in notice
    assert bench.run("new")["toolNames"] == ["search"]


@pytest.mark.parametrize(
    ("status", "child"),
    [("completed", "running"), ("failed", "interrupted"), ("cancelled", "interrupted")],
)
def test_children_follow_a_parent_that_does_not_complete(bench, status, child):
    bench.send(tool_start(run="0"))
    for n in range(1, 1500):
        bench.send(tool_start(run=str(n), meta={"parentRunId": str(n - 1)}))
    bench.send(event("run_end", "0", status=status))
    assert bench.status("1") == bench.status("1499") == child


def test_a_child_finds_a_parent_that_comes_later_in_another_source(bench):
    link = {"parentRunId": "p", "parentSource": "w2"}
    bench.send(tool_start(run="live", meta=link), event("run_end", "done", meta=link))
    bench.send(tool_start(run="p"), source="w2")
    assert bench.run("live")["parentId"] == bench.run("done")["parentId"] == bench.run("p")["id"]


def test_an_idle_run_completes_with_time(bench):
    bench.send(tool_start(), tool_end())
    bench.advance(9 * MINUTE)
    bench.send(event("run_start"))
    bench.advance(10 * MINUTE - 1)
    assert bench.status() == "idle"
    bench.advance(1)
    assert bench.status() == "completed"


def test_an_idle_run_completes_when_its_source_says_goodbye(bench):
    bench.send(event("run_start"))
    bench.leave(clean=True)
    assert bench.status() == "completed"


def test_an_idle_run_survives_a_short_drop(bench):
    bench.send(event("run_start"))
    bench.leave()
    bench.advance(29 * SECOND)
    bench.join()
    bench.advance(MINUTE)
    assert bench.status() == "idle"
    bench.leave()
    bench.advance(30 * SECOND)
    assert bench.status() == "completed"


def test_a_lost_run_comes_back_as_it_was(bench):
    bench.send(event("llm_start"), event("token", content="Let me"), tool_start())
    before = bench.run()
    bench.leave()
    bench.advance(30 * SECOND - 1)
    assert bench.status() == "running"
    bench.advance(HOUR)
    assert bench.status() == "lost"
    bench.join()
    bench.send(event("token", content=""))
    before["llm"][0]["tokens"] += 1
    assert bench.run() == before


def test_a_quiet_http_run_is_lost_however_busy_its_source(bench):
    bench.send(tool_start(run="quiet", meta={"concurrent": True}), source="http", socket=False)
    for _ in range(6):
        assert bench.status("quiet") == "running"
        bench.send(tool_start(run="busy"), source="http", socket=False)
        bench.advance(10 * MINUTE)
    assert (bench.status("quiet"), bench.status("busy")) == ("lost", "running")


def test_a_parent_is_not_silent_while_its_child_works(bench):
    bench.send(tool_start(), source="http", socket=False)
    for _ in range(10):
        bench.send(tool_start(run="c", meta={"parentRunId": "r1"}), source="http", socket=False)
        bench.advance(20 * MINUTE)
    assert bench.status() == "running"


def test_a_parent_is_not_idle_between_short_children_or_above_a_busy_grandchild(bench):
    bench.send(event("run_start"), event("run_start", "middle", {"parentRunId": "r1"}))
    for n in range(30):
        bench.send(event("run_end", f"leaf{n}", {"parentRunId": "middle"}))
        bench.advance(MINUTE)
    assert bench.status() == bench.status("middle") == "idle"


@pytest.mark.parametrize(("epoch", "status"), [(None, "running"), ("e", "running"), ("f", "lost")])
def test_only_the_same_process_keeps_its_runs_by_reconnecting(bench, epoch, status):
    bench.send(tool_start(), epoch="e", seq=1)
    bench.leave()
    bench.join()
    if epoch:
        bench.send(epoch=epoch, seq=2)
    bench.advance(HOUR)
    assert bench.status() == status


def test_a_huge_ended_run_does_not_push_out_the_others(bench):
    bench.send(tool_start(run="old"), tool_start(run="new"))
    for n in range(140):
        bench.send(tool_start(str(n), run="huge", meta=SESSION, args="x" * 250_000))
    bench.send(event("run_end", "huge"), tool_end(run="old"))
    assert (bench.outcomes("old"), bench.status("new")) == (["ok"], "running")


def test_a_time_in_seconds_does_not_date_a_run_to_1970(bench):
    bench.send(tool_start(meta={"wallClockMs": bench.now // 1000}), sent_at_ms=bench.now)
    assert bench.run()["startedAtMs"] == bench.now


def test_an_agentfootprint_event_of_no_run_starts_none(bench):
    bench.send(tool_start(), event("agentfootprint.eval.score", "consumer-scope"))
    assert (len(bench.runs), bench.status(), len(bench.events[1])) == (1, "running", 2)


@pytest.mark.parametrize("first", [tool_start(), event("wait_start")])
def test_a_connected_run_is_abandoned_in_the_end(bench, first):
    bench.send(first)
    bench.advance(7 * DAY - 1)
    assert bench.status() in ("running", "waiting")
    bench.advance(1)
    assert (bench.status(), bench.engine.next_deadline()) == ("interrupted", None)


@pytest.mark.parametrize("resumes", ["r1", "*"])
def test_a_waiting_run_outlives_its_source_and_resumes_elsewhere(bench, resumes):
    bench.send(tool_start(meta=SESSION), event("wait_start", toolCallId="c1"))
    bench.leave(clean=True)
    bench.advance(DAY)
    assert (bench.status(), bench.run()["toolExecuting"]) == ("waiting", False)
    bench.join("w2")
    bench.send(event("run_start", "r2", {**SESSION, "resumesRunId": resumes}), source="w2")
    assert (bench.status(), bench.run()["toolNames"]) == ("running", ["search"])
    bench.send(tool_end(run="r2"), event("run_end", "r2"), tool_start(run="r2"), source="w2")
    assert (len(bench.runs), bench.status()) == (1, "completed")
    assert bench.calls()[0]["durationMs"] == 0


def test_only_a_waiting_run_of_the_same_runner_is_resumed(bench):
    bench.send(event("wait_start", meta=SESSION))
    bench.send(event("run_start", "r2", {"resumesRunId": "r1"}))
    assert (bench.status("r1"), bench.status("r2")) == ("waiting", "idle")


def test_a_wait_before_a_call_ends_when_the_call_starts(bench):
    bench.send(event("wait_start", toolCallId="c1", reason="May I?"))
    assert (bench.status(), bench.run()["waitReason"]) == ("waiting", "May I?")
    bench.send(tool_start())
    assert bench.status() == "running"


def test_too_many_live_runs_are_refused():
    bench = Bench(limits=Limits(live_runs=1))
    receipt = bench.send(
        tool_start(run="a"), tool_start(run="b", meta=SESSION), tool_start(run="resets-a")
    )
    assert receipt.refusals == [(1, "the hub already has 1 live runs, which is the limit")]
    assert bench.status("resets-a") == "running"


def test_batches_count_once_in_each_epoch(bench):
    for epoch, seq in [("a", 1), ("a", 5), ("a", 5), ("a", 2), ("b", 1)]:
        bench.send(tool_start(), epoch=epoch, seq=seq)
    assert bench.run()["toolCalls"] == 3
    assert bench.send(tool_start(), epoch="a", seq=3).highest_seq == 5


def test_a_batch_cut_short_by_a_crash_is_finished_by_its_resend(bench):
    bench.send(tool_start("a"), epoch="e", seq=1, part=0)
    bench.restart()
    assert bench.send(tool_start("a"), epoch="e", seq=1, part=0).highest_seq == 0
    bench.send(tool_start("b"), epoch="e", seq=1)
    assert bench.outcomes() == [None, None]


def test_an_entry_appended_twice_is_folded_once(bench):
    entry = records.Entry(bench.now, "another", 1, [])
    assert [bench.engine.begin(entry), bench.engine.begin(entry)] == [True, False]


def test_unknown_types_are_counted_and_kept(bench):
    bench.send(tool_start(), event("tool_ned", toolCallId="c1"), event("tool_ned"))
    assert (bench.status(), bench.engine.state.unknown["tool_ned"].count) == ("running", 2)
    assert len(bench.events[1]) == 3


def test_a_late_event_of_a_deleted_run_resets_no_other(bench):
    bench.send(tool_start(run="old"), tool_start(run="new"))
    bench.apply(records.DeleteRuns([records.RunName(bench.run("old")["id"], "w1", "old")]))
    bench.restart()
    bench.send(tool_end(run="old"))
    assert bench.status("new") == "running"


def test_an_unknown_event_under_a_new_run_id_interrupts_nothing_until_work_follows():
    bench = Bench()
    bench.send(tool_start(), event("log_line", "r2"), event("log_line", "r2"))
    assert bench.status("r1") == "running"
    bench.restart()
    bench.send(tool_start(run="r2"))
    assert (bench.status("r1"), bench.status("r2")) == ("interrupted", "running")
    bench.send(tool_start(run="r3"))
    assert bench.status("r2") == "interrupted"
