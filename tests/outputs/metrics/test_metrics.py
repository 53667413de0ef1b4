import os
import signal
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hub.outputs.metrics.durations import MAX_TOOLS
from tests.outputs.notify.receiver import Receiver, failure
from tests.support import PATIENCE, call, event, receive, socket, tool_end, tool_start


def scrape(hub):
    """Samples by name and label values, the labels in the order of their names."""
    answer = call(hub, "GET", "/metrics")
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        (s.name.removeprefix("livehub_"), *(s.labels[k] for k in sorted(s.labels))): s.value
        for family in text_string_to_metric_families(answer.text)
        for s in family.samples
    }


@pytest.mark.process
def test_metrics_follow_what_the_hub_does(start_hub):
    with Receiver() as receiver:
        hub = start_hub("--webhook", f"http://user:hunter2@{receiver.address}/hunter2")
        hub.send(
            [
                tool_start("a"),
                tool_end("a", durationMs=1000),
                tool_start("b"),
                tool_end("b", durationMs=1500, error=True),
                tool_start("open"),
                event("llm_start"),
                event("token", content="hi"),
                event("llm_end", durationMs=3000),
                event("llm_end", durationMs=3000),
                failure("other"),
                {"type": "token"},
            ]
        )
        delivered = ("deliveries_total", "delivered", receiver.url)
        hub.wait_for(lambda: scrape(hub)[delivered], PATIENCE)
    with socket(hub, "/ws/live") as viewer, socket(hub, "/ws/alerts") as subscriber:
        receive(viewer, "snapshot")
        receive(subscriber, "alert")
        samples = scrape(hub)
    expected = {
        ("healthy",): 1,
        ("events_total",): 10,
        ("refused_events_total",): 1,
        ("tokens_total",): 1,
        ("runs", "running"): 1,
        ("open_calls", "tool"): 1,
        ("open_calls", "llm"): 0,
        ("tool_duration_seconds_bucket", "0.25", "ok", "search"): 0,
        ("tool_duration_seconds_bucket", "1.0", "ok", "search"): 1,
        ("tool_duration_seconds_sum", "error", "search"): 1.5,
        ("llm_duration_seconds_sum", "ok"): 3,
        ("alerts_firing", "run_failed", "critical"): 1,
        ("alert_changes_total", "run_failed", "firing"): 1,
        ("alert_changes_total", "run_failed", "resolved"): 0,
        delivered: 1,
        ("delivery_backlog", receiver.url): 0,
        ("connections", "viewer"): 1,
        ("connections", "subscriber"): 1,
        ("connections", "producer"): 0,
    }
    assert {key: samples[key] for key in expected} == expected
    assert "hunter2" not in repr(samples)

    hub.kill()
    hub.start()
    samples = scrape(hub)
    assert samples["events_total",] == 10
    assert samples["llm_duration_seconds_count", "ok"] == 0


@pytest.mark.process
def test_labels_are_bounded_and_a_stalled_loop_shows(hub):
    names = ['quote" back\\slash', "new\nline", "x" * 500, *(f"tool{i}" for i in range(200))]
    hub.send([e for name in names for e in (tool_start(name=name), tool_end())])
    counts = {k[2]: v for k, v in scrape(hub).items() if k[0] == "tool_duration_seconds_count"}
    assert len(counts) == MAX_TOOLS + 1
    assert counts[names[0]] == 1
    assert counts["(other)"] == len(names) - MAX_TOOLS

    def late():
        samples = scrape(hub)
        bucket = "event_loop_lag_seconds_bucket"
        return samples[bucket, "+Inf"] - samples[bucket, "0.1"]

    before = late()
    os.kill(hub.pid, signal.SIGSTOP)
    time.sleep(0.6)
    os.kill(hub.pid, signal.SIGCONT)
    hub.wait_for(lambda: late() > before, PATIENCE)
