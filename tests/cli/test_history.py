"""`runs`, `show`, `stats`, `delete`, `timing` and `backup`."""

import json
import os
import re

import pytest

from tests.cli.commands import HOSTILE, assert_only_text, livehub, tool_call
from tests.hubs import ThreadHub
from tests.support import event


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as shared:
        meta = {"agent": "planner", "sessionId": "s1"}
        decision = {"task": "t", "decisionType": "verification", "reasoning": "Check twice"}
        shared.send(
            [
                event("turn_start", "tides", meta, userPrompt="When is high tide?"),
                event("llm_start", "tides", meta, model="m1"),
                event("llm_end", "tides", meta, content="Looking", costUsd=0.25),
                event("decision", "tides", meta, decisionId="d", confidence=0.8, **decision),
                *tool_call("tides", "search", meta, {"q": "tide"}, result="06:10", durationMs=1500),
                *tool_call("tides", "fetch", meta, error="timed out", durationMs=90_000),
                event("run_end", "tides", meta),
            ],
            source="w1",
        )
        shared.send([event("run_end", f"r{n}") for n in range(205)], source="many")
        yield shared


def cells(line):
    return re.split(r"\s{2,}", line.strip())


def test_runs_is_a_table(hub):
    header, row = livehub(hub.url, "runs", "--agent", "planner").out.splitlines()
    table = dict(zip(cells(header), cells(row), strict=True))
    assert table.items() >= {"STATUS": "completed", "TOOLS": "2", "COST": "$0.2500"}.items()
    assert table["PROMPT"] == "When is high tide?"


def test_runs_pages_up_to_its_limit_and_says_when_there_are_more(hub):
    found = livehub(hub.url, "runs", "--source", "many", "--limit", 203, "--json").json["runs"]
    assert [run["runId"] for run in found] == [f"r{n}" for n in range(204, 1, -1)]
    assert "raise --limit" in livehub(hub.url, "runs", "--source", "many").err
    assert livehub(hub.url, "runs", "--source", "many", "--limit", 205).err == ""


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        (["--search", "high tide"], 1),
        (["--search", "low water"], 0),
        (["--session", "s1", "--since", "1h"], 1),
        (["--until", "1h"], 0),
        (["--since", "2001-01-01", "--status", "failed,completed"], 1),
        (["--status", "failed"], 0),
    ],
)
def test_runs_filters(hub, filters, count):
    assert len(livehub(hub.url, "runs", "--source", "w1", "--json", *filters).json["runs"]) == count


@pytest.mark.parametrize(("option", "value"), [("since", "01/02/2026"), ("status", "done")])
def test_a_bad_filter_is_named(hub, option, value):
    result = livehub(hub.url, "runs", f"--{option}", value)
    assert result.code == 1
    assert option in result.err


def test_show_takes_either_id_and_lists_the_steps(hub):
    detail = livehub(hub.url, "show", "tides", "--json").json
    assert detail == hub.get(f"/api/runs/{detail['id']}")
    rows = [cells(line)[1:] for line in livehub(hub.url, "show", detail["id"]).out.splitlines()]
    assert ["tool", "search", "ok", "1.5s", '{"q":"tide"} → 06:10'] in rows
    assert ["tool", "fetch", "error", "1m30s", "timed out"] in rows
    assert ["80.0%", "pending", "Check twice"] in rows


@pytest.mark.parametrize("name", ["a/b?c#d", "..", "histogram"])
def test_show_finds_a_run_whose_id_looks_like_a_path(hub, name):
    assert "No run has the id" in livehub(hub.url, "show", name).err
    hub.send([event("run_end", name)], source="paths")
    assert livehub(hub.url, "show", name, "--json").json["runId"] == name


def test_delete_never_guesses_between_runs(hub):
    for source in ("left", "right"):
        hub.send([event("run_end", "twin")], source=source)
    right, left = (run["id"] for run in hub.get("/api/runs", runId="twin")["runs"])
    result = livehub(hub.url, "delete", "twin")
    assert result.code == 1
    assert f"{right} (from right), {left} (from left)" in result.err
    assert livehub(hub.url, "delete", left).code == 0
    assert [run["id"] for run in hub.get("/api/runs", runId="twin")["runs"]] == [right]


def test_stats(hub):
    assert livehub(hub.url, "stats", "--session", "s1", "--json").json == {
        "tools": hub.get("/api/stats/tools", sessionId="s1"),
        "decisions": hub.get("/api/stats/decisions", sessionId="s1"),
    }
    lines = livehub(hub.url, "stats", "--session", "s1").out.splitlines()
    assert ["search", "1", "100.0%", "1.5s"] in [cells(line)[:4] for line in lines]
    assert "By type: verification 1" in lines
    nothing = livehub(hub.url, "stats", "--session", "none").out
    assert nothing == "0 calls of 0 tools\n\n0 decisions\n\n0 model calls\n"


def test_what_agents_wrote_stays_text(hub):
    meta = {"agent": HOSTILE, "sessionId": HOSTILE, "labels": {HOSTILE: HOSTILE}, "branch": HOSTILE}
    hub.send(
        [
            event("turn_start", HOSTILE, meta, userPrompt=HOSTILE),
            *tool_call(HOSTILE, HOSTILE, meta, HOSTILE, error=HOSTILE),
            event("error.fatal", HOSTILE, meta, error=HOSTILE),
        ],
        source="hostile",
    )
    for command in (["runs", "--source", "hostile"], ["show", HOSTILE], ["stats"], ["alerts"]):
        assert_only_text(livehub(hub.url, *command).out)
        assert_only_text(livehub(hub.url, *command, "--json").out)
    assert_only_text(livehub(hub.url, "export", "jsonl", "--source", "hostile").out)
    assert livehub(hub.url, "show", HOSTILE, "--json").json["agent"] == HOSTILE


def test_timing_moves_from_one_agent_to_another(hub, tmp_path):
    timing = livehub(hub.url, "timing", "export", "planner").json
    assert timing["search"] == {"min": 1500, "max": 1500, "sum": 1500, "n": 1}
    file = tmp_path / "timing.json"
    file.write_text(json.dumps(timing), "utf-16")
    assert livehub(hub.url, "timing", "import", "heir", file).code == 0
    assert hub.get("/api/timing", agent="heir") == timing
    file.write_text('{"search": {"min": 1}}')
    assert "missing required field `max`" in livehub(hub.url, "timing", "import", "heir", file).err


def test_a_backup_is_private_and_restores(hub, start_hub, tmp_path):
    folder = tmp_path / "restored"
    folder.mkdir()
    assert livehub(hub.url, "backup", folder / "history.db").code == 0
    assert [path.name for path in folder.iterdir()] == ["history.db"]
    assert os.name == "nt" or (folder / "history.db").stat().st_mode & 0o777 == 0o600
    original = livehub(hub.url, "show", "tides", "--json").json
    assert livehub(start_hub(data=folder).url, "show", "tides", "--json").json == original


def test_a_backup_replaces_a_file_only_when_told_to_and_only_once_it_has_a_copy(hub, tmp_path):
    file = tmp_path / "copy.db"
    file.write_text("precious")
    assert "--force" in livehub(hub.url, "backup", file).err
    assert livehub(hub.url + "/api/nothing", "backup", file, "--force").code == 1
    assert (file.read_text(), list(tmp_path.iterdir())) == ("precious", [file])
    assert livehub(hub.url, "backup", file, "--force").code == 0
    assert file.read_bytes().startswith(b"SQLite format 3")
    assert "Cannot write" in livehub(hub.url, "backup", tmp_path / "absent" / "copy.db").err
