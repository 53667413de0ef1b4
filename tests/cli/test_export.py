import importlib
import importlib.util
import json
import re
import sys
import types
from unittest.mock import patch

import pytest

from tests.cli.commands import RECORDINGS, livehub, tool_call
from tests.hubs import ThreadHub
from tests.support import DATA, call, event

UNSAFE_SESSIONS = ["../../up", "a/b", "a_b", "A_B", "a:b", "日本語", "x" * 900, "x" * 901, "\0"]


@pytest.fixture(scope="module")
def hub():
    """Every recording, and the kinds of run that they lack."""
    with ThreadHub("--silent-after", "3s") as shared:
        shared.send([event("tool_start", "r", toolCallId="c", toolName="hangs")], source="lost")
        for file in [*RECORDINGS, DATA / "inputs" / "odd-values.jsonl"]:
            assert livehub(shared.url, "send", file).code == 0
        shared.send(resumed_parent_and_child(), source="family")
        shared.send(nested_composition(), source="nested")
        for route, pattern in [("/api/ag-ui", "ag-ui/*.jsonl"), ("/v1/traces", "otlp/*.pb")]:
            kind = {"Content-Type": "application/x-protobuf"} if "otlp" in pattern else {}
            for file in sorted((DATA / "recordings").glob(pattern)):
                path = f"{route}?source={file.name}"
                call(
                    shared, "POST", path, content=file.read_bytes(), headers=kind
                ).raise_for_status()
        shared.wait_for(lambda: not shared.get("/api/runs", status="running")["runs"], timeout=60)
        yield shared


def nested_composition():
    leave = "agentfootprint.composition.exit"
    return [event(leave, meta={"subflowPath": ["a", "b"]}, status="err"), event(leave, status="ok")]


def resumed_parent_and_child():
    child = {"agent": "child", "parentRunId": "after", "parentToolCallId": "c"}
    return [
        event("wait_start", "before", reason="May I?"),
        event("wait_end", "after", {"resumesRunId": "before"}),
        event("tool_start", "after", toolCallId="c", toolName="delegate"),
        *tool_call("kid", "look", child),
        event("run_end", "kid", child),
        event("tool_end", "after", toolCallId="c"),
        event("run_end", "after", outcome="done"),
    ]


@pytest.fixture(scope="module")
def hodoscope():
    """The real loader and parser, without the package's plotting and model libraries."""
    spec = importlib.util.find_spec("hodoscope")
    assert spec, "install requirements/no-deps.txt with --no-deps"
    unused = types.ModuleType("litellm")
    with patch.dict(sys.modules, hodoscope=importlib.util.module_from_spec(spec), litellm=unused):
        yield importlib.import_module("hodoscope.pipeline")


def details(hub):
    runs = hub.get("/api/runs", limit=200)["runs"]
    return [hub.get(f"/api/runs/{run['id']}") for run in reversed(runs)]


def portable(hub):
    """Every run, without what belongs to one hub: its ids, alerts, thresholds and reasons."""
    runs = details(hub)
    order = {run["id"]: n for n, run in enumerate(runs)}
    for run in runs:
        run["id"], run["parentId"] = order[run["id"]], order.get(run["parentId"])
        run["previousId"], run["nextId"] = order.get(run["previousId"]), order.get(run["nextId"])
        run["children"] = [order[child["id"]] for child in run["children"]]
        # When a hub found a run lost or disconnected is that hub's own observation.
        del run["alerts"], run["endReason"], run["lostAtMs"], run["disconnectedAtMs"]
    return runs


def exported(hub, folder, *options):
    result = livehub(hub.url, "export", "hodoscope", folder, *options)
    assert result.code == 0, result.err
    return {path.name: json.loads(path.read_text("ascii")) for path in folder.iterdir()}


def test_json_lines_sent_to_an_empty_hub_give_the_same_runs(hub, start_hub, tmp_path):
    file, copy = tmp_path / "all.jsonl", start_hub()
    assert livehub(hub.url, "export", "jsonl", file).code == 0
    assert livehub(copy.url, "send", file).code == 0
    runs = portable(hub)
    assert {run["source"] for run in runs} > {recording.stem for recording in RECORDINGS}
    assert {run["status"] for run in runs} >= {"completed", "failed", "lost"}
    assert portable(copy) == runs
    assert copy.get("/api/stats/tools") == hub.get("/api/stats/tools")


def test_json_lines_take_filters_and_keep_every_digit(hub):
    result = livehub(hub.url, "export", "jsonl", "--source", "odd-values")
    assert result.err == "Wrote 3 events of 1 run.\n"
    assert '"huge":18446744073709551617' in result.out


def test_json_lines_replace_a_file_only_when_told_to(hub, tmp_path):
    file = tmp_path / "taken.jsonl"
    file.write_text("precious")
    assert livehub(hub.url, "export", "jsonl", file).code == 1
    assert file.read_text() == "precious"
    assert livehub(hub.url, "export", "jsonl", file, "--force", "--source", "lost").code == 0
    assert json.loads(file.read_text().splitlines()[-1])["payload"] == {"status": "lost"}


@pytest.mark.parametrize("options", [[], ["--with-content"]])
def test_hodoscope_reads_an_export_of_every_recording(hub, hodoscope, tmp_path, options):
    exported(hub, tmp_path, *options)
    trajectories, _ = hodoscope.load_trajectory_dir(tmp_path, sample=False)
    runs = details(hub)
    sessions = {run["sessionId"] or run["id"] for run in runs}
    assert len(trajectories) == len(sessions) > len(RECORDINGS)
    actions = [
        a["action_text"] for t in trajectories for a in hodoscope.extract_actions(t["messages"])
    ]
    called = [match[1] for text in actions if (match := re.match(r"TOOL_CALL: (\S+)", text))]
    tools = [call["toolName"] for run in runs for call in run["calls"] if call["kind"] == "tool"]
    assert sorted(called) == sorted(tools)
    assert (len(actions) > len(tools)) == bool(options)


class TestSessions:
    @pytest.fixture(scope="class")
    @classmethod
    def hub(cls):
        with ThreadHub() as shared:
            meta = {
                "agent": "planner",
                "sessionId": "s1",
                "labels": {"project": "sea", "role": "lead"},
            }
            for events, source in [
                ([event("turn_start", "r1", meta, userPrompt="Tides in Köln?")], "w1"),
                ([event("llm_start", "r1", meta, model="m1")], "w1"),
                ([event("llm_end", "r1", meta, content="Looking")], "w1"),
                (tool_call("r1", "search", meta, {"q": 2**70}, result=[1]), "w1"),
                ([event("run_end", "r1", meta, outcome="found")], "w1"),
                ([event("run_end", "between", {"agent": "other", "sessionId": "s1"})], "w3"),
                ([event("turn_start", "r2", meta, userPrompt="And tomorrow?")], "w2"),
                (tool_call("r2", "fetch", meta, "url", error="timed out"), "w2"),
                ([event("tool_start", "r2", meta, toolCallId="open", toolName="open")], "w2"),
            ]:
                shared.send(events, source=source)
            yield shared

    def test_a_session_is_one_file_with_its_runs_in_order(self, hub, tmp_path):
        def pair(name, arguments, reply):
            call = {"id": name, "type": "function", "function": name, "arguments": arguments}
            return [
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": name, "content": reply},
            ]

        files = exported(hub, tmp_path, "--session", "s1")
        assert files == {
            "sea--r1--s1.json": {
                "id": "sea/r1/s1",
                "messages": [
                    {"role": "user", "content": "Tides in Köln?"},
                    *pair("search", {"q": 2**70}, "ok"),
                    *pair("fetch", {"input": "url"}, "failed"),
                    *pair("open", {}, ""),
                ],
                "metadata": {
                    "model": "m1",
                    "model_id": "m1",
                    "cli": "w1",
                    "role": "lead",
                    "agent": "planner",
                    "workflow": "",
                    "task": "Tides in Köln?",
                    "outcome": "found",
                    "ended": False,
                    "project": "sea",
                    "run": "r1",
                    "agents": ["planner", "other"],
                },
            }
        }

    def test_content_adds_results_text_and_later_prompts(self, hub, tmp_path):
        (file,) = exported(hub, tmp_path, "--agent", "planner", "--with-content").values()
        said = [message["content"] for message in file["messages"] if message["content"]]
        assert said == ["Tides in Köln?", "Looking", "[1]", "And tomorrow?", "timed out"]

    @pytest.mark.parametrize("with_content", [False, True])
    @pytest.mark.parametrize("run_id", ["r2", "between"])
    def test_the_download_is_the_exported_file(self, hub, tmp_path, run_id, with_content):
        (run,) = hub.get("/api/runs", runId=run_id)["runs"]
        (name,) = exported(hub, tmp_path, "--session", "s1", *["--with-content"] * with_content)
        path = f"/api/runs/{run['id']}/trajectory"
        response = call(hub, "GET", path, params={"withContent": with_content})
        assert response.content == (tmp_path / name).read_bytes()
        assert response.headers["content-disposition"] == f'attachment; filename="{name}"'

    def test_an_unknown_run_has_no_download(self, hub):
        assert call(hub, "GET", "/api/runs/none/trajectory").status_code == 404

    def test_names_are_safe_distinct_and_the_same_next_time(self, hub, tmp_path):
        places = [("p", session) for session in UNSAFE_SESSIONS]
        places += [(project, None) for project in ("con.x", ".hidden", "-rf", "p", "p")]
        for n, (project, session) in enumerate(places):
            meta = {"agent": "a", "sessionId": session, "labels": {"project": project}}
            hub.send([event("run_end", "same", meta)], source=f"names{n}")
        files = exported(hub, tmp_path, "--run-id", "same")
        assert len({name.lower() for name in files}) == len(places)
        for name in files:
            assert re.fullmatch(r"(?!con\.)\w[\w.-]{1,220}\.json", name, re.ASCII)
        ids = {f"{project}/same/{session or 'a'}" for project, session in places}
        assert {file["id"] for file in files.values()} == ids
        assert exported(hub, tmp_path, "--run-id", "same") == files
