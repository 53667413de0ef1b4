"""Waits with ids are independent. Those without one open and close by their scope."""

import pytest

from tests.engine.bench import MINUTE, SECOND
from tests.support import event, tool_end, tool_start


def start(id=None, **payload):
    return event("wait_start", waitId=id, **payload)


def end(id=None, **payload):
    return event("wait_end", waitId=id, **payload)


def seen(bench):
    run = bench.run()
    return run["status"], [w["waitId"] for w in run["waits"]], [t["state"] for t in run["tools"]]


def test_each_wait_ends_alone(bench):
    bench.send(tool_start(), start("a"), start("b"), start("c", toolCallId="c1"))
    bench.send(end("a"))
    assert seen(bench) == ("waiting", ["b", "c"], ["waiting"])
    bench.send(end("b"), end("b"))
    assert seen(bench) == ("waiting", ["c"], ["waiting"])
    bench.send(end("c"))
    assert seen(bench) == ("running", [], ["executing"])


def test_a_calls_timer_runs_only_once_all_its_waits_have_ended(bench):
    on_call = {"toolCallId": "c1"}
    bench.send(tool_start(slowAfterMs=5000), start("a", **on_call), start("b", **on_call), end("a"))
    bench.advance(20 * SECOND)
    bench.send(end("b"))
    bench.advance(4999)
    assert bench.heard() == []
    bench.advance(1)
    assert bench.heard() == [("tool_slow", "firing")]


@pytest.mark.parametrize("scope", [{}, {"toolCallId": "c1"}])
def test_an_end_with_no_id_never_closes_a_named_wait(bench, scope):
    bench.send(tool_start(), start("a", **scope), start(**scope))
    assert seen(bench)[1] == ["a", "~3"]
    bench.send(end(**scope), end())
    assert seen(bench) == ("waiting", ["a"], ["waiting"])


def test_the_id_that_the_hub_gave_closes_that_wait_alone(bench):
    bench.send(tool_start(), start(toolCallId="c1"), start(), end("~3"), end("unknown"))
    assert seen(bench) == ("waiting", ["~2"], ["waiting"])


def test_a_wait_keeps_its_question_and_its_answer(bench):
    choices = ["Dover", "key sk-abcdefghijklmnopqrstuvwx"]
    bench.send(start(7, reason="Which port?", ask="question", options=choices))
    (live,) = bench.run()["waits"]
    assert live | {"startedAtMs": 0} == {
        "n": 1,
        "branch": "",
        "startedAtMs": 0,
        "waitId": "7",
        "toolCallId": None,
        "reason": "Which port?",
        "ask": "question",
        "answeredBy": None,
        "answerable": True,
        "resolution": None,
        "resolvedBy": None,
        "processGone": False,
        "approveRefusal": None,
        "pause": False,
        "options": ["Dover", "key [redacted]"],
        "previewed": False,
        **dict.fromkeys(("durable", "together", "editable"), False),
        **dict.fromkeys(("editedArgs", "originalArgs", "refusal")),
    }
    bench.send(end(7, answer="Dover"))
    (stored,) = bench.calls(kinds=("wait",))
    assert (stored["waitId"], stored["answer"], stored["outcome"]) == ("7", "Dover", "ok")


def test_the_end_of_a_call_ends_its_waits_and_no_others(bench):
    bench.send(tool_start(), start("a", toolCallId="c1"), start("b"), tool_end())
    assert seen(bench) == ("waiting", ["b"], [])


def test_a_resumed_run_has_had_all_its_answers(bench):
    bench.send(tool_start(), start("a", toolCallId="c1"), start("b"))
    bench.send(event("run_start", "r2", {"resumesRunId": "r1"}))
    assert seen(bench) == ("running", [], ["executing"])


def test_input_needed_never_shows_a_question_that_has_been_answered(bench):
    bench.send(start("a", reason="First?"), start("b", reason="Second?"), start("c"))
    bench.advance(MINUTE)
    bench.send(end("c"))
    bench.advance(MINUTE)
    assert bench.heard() == [("input_needed", "firing")]
    bench.send(end("a"))
    bench.advance(0)
    assert [(a.state, a.message.rpartition(" ")[2]) for a in bench.announced] == [
        ("firing", "First?"),
        ("resolved", "First?"),
        ("firing", "Second?"),
    ]


def test_a_pending_call_has_no_timer_until_its_real_start_continues_it(bench):
    asked = tool_start(args={"q": "asked"}, pending=True, slowAfterMs=5000)
    bench.send(asked, start(toolCallId="c1", ask="approval"), end(), asked)
    bench.advance(20 * SECOND)
    assert (bench.heard(), seen(bench)[2]) == ([], ["waiting"])
    bench.send(tool_start(args={"q": "edited"}, slowAfterMs=5000))
    run = bench.run()
    assert (run["toolCalls"], run["tools"][0]["args"]) == (1, {"q": "edited"})
    bench.advance(4999)
    assert (bench.heard(), seen(bench)[2]) == ([], ["executing"])
    bench.advance(1)
    assert bench.heard() == [("tool_slow", "firing")]
