"""Whatever a collector answers, each run is either taken, waiting, or counted as given up."""

import gzip
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from hub.engine.alerts import ranges
from tests.cli.commands import livehub
from tests.outputs.notify.receiver import Receiver
from tests.outputs.otlp.test_export import attributes, spans_in, status
from tests.support import PATIENCE, call, event, only_run

PROTOBUF = {"content-type": "application/x-protobuf"}
PARTIAL = ExportTraceServiceResponse(
    partial_success={"rejected_spans": 1, "error_message": "too old"}
).SerializeToString()


@pytest.fixture
def collector():
    with Receiver(lambda request: 200) as receiver:
        yield receiver


@pytest.fixture
def hub(start_hub, collector):
    return start_hub("--otlp-export", collector.url)


def end(hub, *runs):
    hub.send([event("run_end", run, {"agent": run}) for run in runs])


def run_ids(requests):
    return [attributes(span)["livehub.run_id"] for span in spans_in(list(requests))]


@pytest.mark.process
def test_what_a_bad_moment_refused_is_counted_and_can_be_sent_again_after_a_crash(hub, collector):
    names = [f"run-{n:02}" for n in range(40)]
    collector.answer = lambda request: 400 if request.body else 200
    end(hub, *names)
    hub.wait_for(lambda: hub.get("/api/otlp-export")["givenUpRuns"] >= 2, PATIENCE)
    collector.answer = lambda request: 200
    now = status(hub, behind=0, state="incomplete", givenUpReason="answered 400 Bad Request")
    missing = 40 - len(run_ids(collector.accepted))
    assert (now["givenUpRuns"], now["exportedRuns"]) == (missing, 40 - missing)
    assert f"livehub_otlp_export_given_up_runs {missing}.0" in call(hub, "GET", "/metrics").text
    hub.kill()
    hub.start()
    assert f"{missing} runs given up" in livehub(hub.url, "export", "otlp").out
    assert livehub(hub.url, "export", "otlp", "--resend").code == 0
    status(hub, behind=0, state="ok", givenUpRuns=0, exportedRuns=40)
    assert sorted(run_ids(collector.accepted)) == names


@pytest.mark.parametrize("code", [400, 500])
def test_a_collector_that_refuses_even_an_empty_request_is_waited_for(hub, collector, code):
    names = [f"run-{n:02}" for n in range(40)]
    collector.answer = lambda request: code
    end(hub, *names)
    status(hub, state="retrying", behind=40, givenUpRuns=0)
    collector.answer = lambda request: 200
    status(hub, state="ok", behind=0, exportedRuns=40)
    assert sorted(run_ids(collector.accepted)) == names


def test_only_an_otlp_answer_counts_as_taken(hub, collector):
    answers = [
        (200, {"content-type": "text/html"}, b"<html>Sign in</html>"),
        (302, {"location": "/sign-in"}),
        (200, {}, b"Please sign in"),
        (200, {"content-type": "application/json"}, b'{"error": "sign in first"}'),
        (307, {"location": "/elsewhere"}),
    ]
    for number, answer in enumerate(answers):
        collector.answer = lambda request, answer=answer: answer
        end(hub, str(number))
        now = status(hub, state="retrying", behind=1, exportedRuns=number)
        assert ("sign-in page" if answer[0] == 200 else "a redirect") in now["error"]
        collector.answer = lambda request: (200, {"content-type": "application/json"}, b"{}")
        status(hub, state="ok", behind=0, exportedRuns=number + 1)
    assert {request.path for request in collector.requests} == {"/v1/traces"}


@pytest.mark.process
def test_a_partial_success_is_read_in_any_form_and_is_not_retried(hub, collector):
    answers = [
        (200, PROTOBUF, PARTIAL),
        (200, PROTOBUF | {"content-encoding": "gzip"}, gzip.compress(PARTIAL)),
        (200, {"content-type": "application/json"}, b'{"partialSuccess":{"rejectedSpans":"1"}}'),
    ]
    for count, answer in enumerate(answers, 1):
        collector.answer = lambda request, answer=answer: answer
        end(hub, str(count))
        status(hub, behind=0, rejectedSpans=count, givenUpRuns=count, exportedRuns=0)
    assert run_ids(collector.requests) == ["1", "2", "3"]
    assert "too old" in hub.log
    call(hub, "DELETE", f"/api/runs/{only_run(hub, runId='1')['id']}")
    status(hub, givenUpRuns=2)


@pytest.mark.parametrize("code", [500, 504])
def test_a_run_that_always_fails_blocks_no_other(hub, collector, code):
    collector.answer = lambda request: code if b"poison" in request.body else 200
    sent = ["before", "after"]
    end(hub, "before", "poison", "after")
    while hub.get("/api/otlp-export")["givenUpRuns"] == 0:
        assert len(sent) < 30
        sent.append(f"later-{len(sent)}")
        end(hub, sent[-1])
        status(hub, exportedRuns=len(sent))
    status(hub, behind=0, givenUpRuns=1, state="incomplete")
    assert sorted(run_ids(collector.accepted)) == sorted(sent)
    alone = [request for request in collector.requests if run_ids([request]) == ["poison"]]
    assert (len(alone) == 1) if code == 500 else (len(alone) >= 5)


def test_retry_after_is_obeyed_and_a_run_deleted_meanwhile_is_not_sent(hub, collector):
    collector.answer = lambda request: (429, {"retry-after": "2"})
    end(hub, "kept", "deleted")
    status(hub, state="retrying")
    call(hub, "DELETE", f"/api/runs/{only_run(hub, runId='deleted')['id']}")
    collector.answer = lambda request: 200
    status(hub, state="ok", behind=0, exportedRuns=1)
    assert run_ids(collector.accepted) == ["kept"]
    assert collector.requests[1].at - collector.requests[0].at >= 1.99


def test_no_run_is_lost_or_doubled_by_any_mix_of_answers(hub, collector):
    chance = random.Random(7)
    codes = [200, 200, 200, 400, 500, 503, 401]
    collector.answer = lambda request: chance.choice(codes) if request.body else 200
    names = [f"run-{n:02}" for n in range(24)]
    for start in range(0, 24, 6):
        end(hub, *names[start : start + 6])
        now = status(hub, behind=0)
    assert now["exportedRuns"] == len(run_ids(collector.accepted)) == 24 - now["givenUpRuns"]
    collector.answer = lambda request: 200
    call(hub, "POST", "/api/otlp-export/resend")
    status(hub, state="ok", behind=0)
    assert sorted(run_ids(collector.accepted)) == names


@given(st.sets(st.integers(0, 60)), st.sets(st.integers(0, 60)))
def test_ranges_behave_as_a_set(added, removed):
    kept = ranges.without(ranges.union([], [(n, n) for n in added]), removed)
    assert [n for first, last in kept for n in range(first, last + 1)] == sorted(added - removed)


def test_too_many_ranges_are_joined_and_lose_no_number():
    numbers = range(0, 3 * (ranges.MAX_RANGES + 1), 3)
    assert ranges.union([], [(n, n) for n in numbers]) == [(0, numbers[-1])]
