import json
import time

import pytest

from tests.cli.commands import livehub, running
from tests.hubs import ThreadHub
from tests.support import DATA, PATIENCE, event, only_run


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--max-frame", "64KiB") as shared:
        yield shared


def write(path, events):
    path.write_text("".join(json.dumps(item) + "\n" for item in events))
    return path


def test_refusals_are_named_by_line_and_cost_nothing_else(hub):
    result = livehub(hub.url, "send", DATA / "inputs" / "one-bad-among-good.jsonl")
    assert (result.code, result.out) == (1, "2 events accepted, 3 refused.\n")
    expected = [("line 2:", "toolName"), ("line 3:", "runId"), ("line 4:", "invalid JSON")]
    for line, (start, cause) in zip(result.err.splitlines(), expected, strict=True):
        assert line.startswith(start)
        assert cause in line
    assert [call["toolCallId"] for call in only_run(hub, source="one-bad-among-good")["calls"]] == [
        "c4"
    ]


def test_odd_values_reach_the_hub_as_written(hub):
    result = livehub(hub.url, "send", DATA / "inputs" / "odd-values.jsonl", "--source", "a b&c")
    assert (result.code, result.err) == (0, "")
    (call,) = only_run(hub, source="a b&c")["calls"]
    assert call["args"] == {
        "account": 118204937561203457,
        "huge": 18446744073709551617,
        "ratio": "NaN",
        "cap": "Infinity",
    }
    assert call["result"] == "left\0right \ufffd end"


def test_a_file_from_powershell_gives_the_same_run(hub, tmp_path):
    events = [event("turn_start", "r", userPrompt="Grüße 🌱"), event("run_end", "r")]
    text = json.dumps(events, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "powershell.json").write_bytes(text.encode("utf-16"))
    assert livehub(hub.url, "send", tmp_path / "powershell.json").code == 0
    run = only_run(hub, source="powershell")
    assert (run["prompt"], run["status"]) == ("Grüße 🌱", "completed")


def test_batches_are_split_to_fit_and_only_an_oversized_event_is_refused(hub, tmp_path):
    events = [event("tool_start", "r", toolCallId=n, toolName="t") for n in range(1500)]
    events[700]["payload"]["args"] = "x" * 70_000
    del events[1400]["payload"]["toolName"]
    result = livehub(hub.url, "send", write(tmp_path / "large.jsonl", events))
    assert result.out == "1,498 events accepted, 2 refused.\n"
    assert [line.split(":")[0] for line in result.err.splitlines()] == ["line 701", "line 1401"]
    assert only_run(hub, source="large")["toolCalls"] == 1498


def test_a_file_of_nothing_but_refusals_names_them(hub, tmp_path):
    result = livehub(hub.url, "send", write(tmp_path / "bad.jsonl", [{"type": "run_end"}]))
    assert (result.code, result.out) == (1, "0 events accepted, 1 refused.\n")
    assert result.err == "line 1: meta.runId is required\n"


def test_pace_keeps_the_recorded_gaps(hub, tmp_path):
    times = {"run_start": 1_000, "turn_start": 500, "run_end": 1_600}
    events = [event(type, "r", {"wallClockMs": at_ms}) for type, at_ms in times.items()]
    before_ms = time.time() * 1000
    assert livehub(hub.url, "send", write(tmp_path / "paced.jsonl", events), "--pace").code == 0
    stored = hub.get(f"/api/runs/{only_run(hub, source='paced')['id']}/events")["events"]
    assert stored[-1]["atMs"] - before_ms >= 590


def test_a_pipe_goes_out_line_by_line_and_outlasts_a_restart(start_hub):
    hub = start_hub()
    with running("send", "-", "--url", hub.url) as process:

        def send(call):
            line = json.dumps(event("tool_start", "r", toolCallId=call, toolName=call))
            print(line, file=process.stdin, flush=True)

        send("first")
        hub.wait_for(lambda: hub.get("/api/live", source="stdin")["runs"], timeout=60)
        hub.stop()
        send("second")
        hub.start()
        process.stdin.close()
        assert process.next_line() == "2 events accepted, 0 refused.\n"
        assert process.wait(60) == 0
    assert [call["toolName"] for call in only_run(hub, source="stdin")["calls"]] == [
        "first",
        "second",
    ]


def test_a_missing_file_is_one_sentence(hub, tmp_path):
    result = livehub(hub.url, "send", tmp_path / "absent.jsonl")
    assert result.code == 1
    assert "absent.jsonl': No such file" in result.err
    assert result.err.count("\n") == 1


def test_likely_mistakes_that_the_hub_takes_get_one_warning_each(hub, tmp_path):
    file = write(tmp_path / "doubtful.jsonl", [event("tool_strat"), event("tool_strat")])
    file.write_bytes(file.read_bytes() + b'{"type":"run_end","meta":{"runId":"caf\xe9"}}')
    result = livehub(hub.url, "send", file)
    assert (result.code, result.out) == (0, "3 events accepted, 0 refused.\n")
    misspelt, encoding = result.err.splitlines()
    assert "line 1 has the unknown type 'tool_strat'" in misspelt
    assert "line 3 is not UTF-8" in encoding


def test_work_left_open_is_lost_soon_after_the_command_ends(start_hub):
    hub = start_hub("--lost-after", "100ms")
    livehub(hub.url, "send", DATA / "inputs" / "slow-clock.jsonl")
    hub.wait_for(lambda: only_run(hub)["status"] == "lost", PATIENCE)
