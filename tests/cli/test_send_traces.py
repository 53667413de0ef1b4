"""`livehub send` with OTLP files, and with exports that the hub has taken before."""

import codecs
import gzip
import json
import re

import httpx
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.cli.commands import livehub
from tests.hubs import ThreadHub
from tests.support import DATA, event, only_run

WHOLE = gzip.decompress((DATA / "recordings/otlp/crewai.pb.gz").read_bytes())
REQUEST = ExportTraceServiceRequest.FromString(WHOLE)
(RESOURCE,) = REQUEST.resource_spans
# As a collector gets them: the calls first, and the agents in a later request.
PARTS = [
    ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [span]}]}])
    for span in sorted(
        (span for scope in RESOURCE.scope_spans for span in scope.spans),
        key=lambda span: span.end_time_unix_nano,
    )
]
LINES = [json_format.MessageToJson(part, indent=None) for part in PARTS]
FRAMED = b"".join(part.ByteSize().to_bytes(4) + part.SerializeToString() for part in PARTS)
TEMPO = {"batches": json_format.MessageToDict(REQUEST)["resourceSpans"]}
FILES = {
    "lines": "\n".join(LINES).encode(),
    "windows": codecs.BOM_UTF8 + "\r\n".join(["", *LINES, ""]).encode(),
    "tempo": json.dumps(TEMPO, indent=2).encode("utf-16"),
    "protobuf": WHOLE,
    "framed": FRAMED,
    "gzip": gzip.compress("\n".join(LINES).encode()),
    "framed gzip": gzip.compress(FRAMED),
}


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as shared:
        yield shared


@pytest.fixture
def send(hub, tmp_path, request):
    def send(content):
        (tmp_path / "traces").write_bytes(content)
        return livehub(hub.url, "send", tmp_path / "traces", "--source", request.node.name)

    return send


def calls_by_agent(hub, source):
    runs = hub.get("/api/runs", source=source)["runs"]
    return sorted((run["agent"], run["llmCalls"], run["toolCalls"]) for run in runs)


@pytest.mark.parametrize("name", FILES)
def test_each_form_gives_the_same_runs_however_often_it_is_sent(hub, send, name, request):
    for _ in range(2):
        result = send(FILES[name])
        assert (result.code, result.out, result.err) == (0, "7 spans read, 0 refused.\n", "")
    expected = [("harbour", 0, 0), ("pilot", 2, 1), ("writer", 1, 0)]
    assert calls_by_agent(hub, request.node.name) == expected


def test_the_source_is_the_service(hub, tmp_path):
    (tmp_path / "saved.pb").write_bytes(WHOLE)
    livehub(hub.url, "send", tmp_path / "saved.pb")
    sources = [source["name"] for source in hub.get("/api/sources")["sources"]]
    assert ("crewai" in sources, "saved" in sources) == (True, False)


def test_what_is_left_out_is_named_and_costs_nothing_else(send):
    query = {"traceId": "1" * 32, "spanId": "2" * 16, "name": "SELECT"}
    other = {"resourceSpans": [{"scopeSpans": [{"spans": [query, {"spanId": "?"}]}]}]}
    lines = [json.dumps(other), '{"resourceLogs": []}', '{"data": [{"spans": []}]}', LINES[0]]
    result = send("\n".join(lines).encode())
    left_out = "Left out as no agent, model call or tool call: 1."
    assert (result.code, result.out) == (1, f"3 spans read, 2 refused. {left_out}\n")
    for said in ("line 1: an id must be", "line 2 holds logs", "/api/v3/traces"):
        assert said in result.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FRAMED[:-9], "message 7: it is cut short"),
        (WHOLE[:-9], "not an OTLP trace export"),
        (FILES["gzip"][:-9], "gzip file is damaged"),
        (b"\0\0\0\x09\x28\xb5\x2f\xfd", "zstd"),
    ],
    ids=range(4),
)
def test_a_file_that_cannot_be_read_says_why(send, content, cause):
    result = send(content)
    assert result.code != 0
    assert cause in result.err


@pytest.mark.parametrize("source", ["exported", "exported with no numbers"])
def test_an_export_counts_once_when_it_is_resumed_repeated_or_sent_home(
    hub, start_hub, tmp_path, source
):
    def call(n):
        meta = {"runtimeStageId": str(n)}
        return [event("llm_start", "r", meta=meta), event("llm_end", "r", meta=meta, costUsd=1)]

    home = start_hub()
    home.send([*call(1), *call(2), *call(3), event("run_end", "r")], source=source)
    posted = {"sessionId": source, "toolName": "t", "input": {}, "success": True, "durationMs": 1}
    httpx.post(f"{home.url}/api/tool-executions", json=posted).raise_for_status()
    whole, part = tmp_path / "whole.jsonl", tmp_path / "part.jsonl"
    livehub(home.url, "export", "jsonl", whole)
    if "no numbers" in source:
        text, count = re.subn(r',"recordedPlace":\[.*?\]', "", whole.read_text())
        assert count == 7
        whole.write_text(text)
    part.write_text("".join(whole.read_text().splitlines(keepends=True)[:4]))
    for target, file, said in [
        (hub, part, "4 events accepted"),
        (hub, whole, "4 events accepted, 4 already there"),
        (hub, whole, "0 events accepted, 8 already there"),
        (hub, part, "0 events accepted, 4 already there"),
        (home, whole, "0 events accepted, 8 already there"),
    ]:
        result = livehub(target.url, "send", file)
        assert (result.code, result.out) == (0, f"{said}, 0 refused.\n")
    for target in (hub, home):
        run = only_run(target, source=source)
        assert (run["status"], run["llmCalls"], run["costUsd"]) == ("completed", 3, 3)
        assert len(target.get("/api/tool-executions", sessionId=source)["executions"]) == 1


def test_an_exported_run_stays_apart_from_another_of_its_name(hub, start_hub, tmp_path):
    home = start_hub()
    for each, cost in (home, 1), (hub, 2):
        events = [event("llm_start"), event("llm_end", costUsd=cost), event("run_end")]
        each.send(events, source="namesake")
    livehub(home.url, "export", "jsonl", tmp_path / "runs.jsonl")
    for _ in range(2):
        assert livehub(hub.url, "send", tmp_path / "runs.jsonl").code == 0
    assert sorted(run["costUsd"] for run in hub.get("/api/runs", source="namesake")["runs"]) == [
        1,
        2,
    ]
