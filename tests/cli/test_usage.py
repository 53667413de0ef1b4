import json

import pytest

from tests.cli.commands import livehub
from tests.history.query.figures.test_errors import send_outage
from tests.history.worked_case import EVENING, model_call, send_worked_case
from tests.hubs import ThreadHub
from tests.outputs.metrics.test_metrics import scrape
from tests.support import call, event, only_run


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--retain", "9999d", "--metrics-label", "version") as hub:
        send_worked_case(hub)
        yield hub


def rows(result):
    assert result.code == 0, result.err
    return [" ".join(line.split()) for line in result.out.splitlines()]


def test_stats_compare_versions_and_say_at_least(hub):
    heading, _, new, old, none, note = rows(livehub(hub.url, "stats", "--by", "label:version"))
    assert heading == "7 model calls, costing at least $7.75"
    assert new.startswith("1.10 2 0 50.0% 10.0s ")
    assert (new.endswith(" 2,000 200 $5.00"), old.endswith(" at least $2.75")) == (True, True)
    assert (none.split()[0], note) == ("(none)", "Calls with no price: 1.")


def test_stats_show_interrupted_runs(start_hub):
    hub = start_hub("--retain", "9999d")
    hub.send([event("run_end", meta={"recordedAtMs": EVENING}, status="interrupted")])
    _, header, row = rows(livehub(hub.url, "stats", "--by", "agent"))
    assert dict(zip(header.split(), row.split(), strict=True))["INTERRUPTED"] == "100.0%"


def test_days_are_local_and_in_order(hub, monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    _, header, first, second, _ = rows(livehub(hub.url, "stats", "--by", "day"))
    assert header.startswith("DAY (AMERICA/NEW_YORK)")
    assert [row.split()[:2] for row in (first, second)] == [
        ["2026-03-07", "2"],
        ["2026-03-08", "3"],
    ]


def test_errors_lead_to_an_example_and_to_their_runs(start_hub):
    hub = start_hub("--retain", "9999d")
    assert rows(livehub(hub.url, "errors")) == ["Nothing has failed."]
    send_outage(hub)
    heading, _, cause, trend, who, example, runs, _, more = rows(
        livehub(hub.url, "errors", "--limit", "1")
    )
    assert (heading.startswith("6 failures"), "--limit shows more" in more) == (True, True)
    assert cause.startswith("3 in the model large: Error code: 529")
    assert trend.startswith("█" + "·" * 23 + " First seen 2026-03-0")
    assert who == "3 runs of planner, writer; version 2, 1"
    assert "529" in livehub(hub.url, *example.split()[2:]).out
    assert len(rows(livehub(hub.url, *runs.split()[3:], "--tool", "fetch"))) == 1
    assert len(rows(livehub(hub.url, *runs.split()[3:]))) == 1 + 3


def test_compare_says_when_there_are_too_few_runs(hub):
    _, runs, cost, _, failed, *_ = rows(livehub(hub.url, "compare", "1.9", "1.10"))
    assert runs == "Ended runs 2 2"
    assert cost == "Cost at least $1.38 $2.50 Too few runs to tell: each needs 30"
    assert failed == "Failed 0.0% 50.0% Too few runs to tell: each needs 10"
    assert "No run matches with version 3." in livehub(hub.url, "compare", "1.9", "3").out


def test_runs_filter_by_labels_and_model_and_sort(hub):
    def listed(*options):
        return [
            r["runId"] for r in json.loads(livehub(hub.url, "runs", "--json", *options).out)["runs"]
        ]

    assert listed("--label", "version:1.10", "--label", "team:a:b") == ["good"]
    assert listed("--model", "large", "--sort", "cost") == ["bad", "ask", "good"]
    assert "at least $1.25" in livehub(hub.url, "runs", "--run-id", "ask").out


def test_metrics_count_cost_and_tokens(hub):
    samples = scrape(hub)
    assert samples["cost_usd_total", "planner", "1.10", "large"] == 5
    assert samples["llm_unpriced_calls_total", "helper", "1.9", "homemade"] == 1
    assert samples["llm_tokens_total", "planner", "input", "1.9", "small"] == 2000
    assert sum(n for key, n in samples.items() if key[0] == "cost_usd_total") == 7.75


def test_json_lines_carry_costs_input_and_what_was_posted(start_hub, tmp_path):
    (tmp_path / "hub.toml").write_text('[prices."house"]\ninput = 1000\noutput = 0\n')
    hub, copy = start_hub("--config", tmp_path / "hub.toml"), start_hub()
    talk = [{"role": "user", "content": f"message {n}."} for n in range(3)]
    for n in range(3):
        hub.send(model_call("r1", "house", None, input={"messages": talk[: n + 1]}))
    decision = {"task": "t", "decisionType": "rollback", "reasoning": "r", "sessionId": "s"}
    hub.send([event("decision", decisionId="streamed", **decision), event("run_end")])
    posted = [call(hub, "POST", "/api/decisions", json=decision).json()["id"] for _ in range(2)]
    for id in ("streamed", posted[0]):
        call(hub, "POST", f"/api/decisions/{id}/outcome", json={"outcome": "failure", "notes": id})
    execution = {"sessionId": "s", "toolName": "t", "input": None, "success": True, "durationMs": 5}
    call(hub, "POST", "/api/tool-executions", json={**execution, "decisionId": posted[1]})

    file = tmp_path / "all.jsonl"
    assert "3 posted records" in livehub(hub.url, "export", "jsonl", file).out
    assert file.read_text().count("message 0.") == 1
    assert livehub(copy.url, "send", file).code == 0
    run = only_run(copy)
    assert [each["costUsd"] for each in run["calls"]] == [1, 1, 1]
    assert copy.get(f"/api/runs/{run['id']}/calls/3")["input"] == {"messages": talk}
    assert [(d["outcome"], d["notes"]) for d in run["decisions"]] == [("failure", "streamed")]
    for path in ("/api/decisions", "/api/tool-executions"):
        assert copy.get(path, posted="true") == hub.get(path, posted="true")
    assert len(copy.get("/api/decisions", posted="true")["decisions"]) == 2
    assert "posted" not in livehub(hub.url, "export", "jsonl", "--agent", "test").err
