"""A dialect from outside the hub gets its route, state, validation and masks from one line."""

import json
import os

import pytest

from hub.testing import Hub
from tests.ingest.dialects.runtimes import ROOT, post, runs, tools

DIALECTS = '''
import msgspec

from hub.node.dialects import DIALECTS
from hub.ingest.dialects.webhook import Webhook
from hub.wire import events as ev


class Step(msgspec.Struct):
    job: str
    tool: str = "build"
    output: str = ""
    took_ms: float = 0
    last: bool = False


class Job(msgspec.Struct):
    steps: int = 0


class Stateless(Webhook):
    name, path, takes = "ping", "/hooks/ping", Step

    def translate(self, step):
        yield ev.RunEnd(ev.Meta(step.job))


class Stateful(Webhook):
    """Take one step of a job."""

    name, path, takes, state_type = "jobs", "/hooks/jobs", Step, Job

    def session_id(self, step):
        return step.job

    def translate(self, step):
        self.state.steps += 1
        meta, call = ev.Meta(step.job, concurrent=True), f"step{self.state.steps}"
        yield ev.ToolStart(meta, ev.ToolStartPayload(call, step.tool))
        yield ev.ToolEnd(meta, ev.ToolEndPayload(call, step.output, duration_ms=step.took_ms))
        if step.last:
            self.state = None


DIALECTS += [Stateless, Stateful]
'''


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialects")
    (folder / "sitecustomize.py").write_text(DIALECTS)
    with Hub(env={"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}) as started:
        yield started


def step(hub, job, **fields):
    return post(hub, "/hooks/jobs", json.dumps({"job": job, **fields}))


def call_ids(hub, job):
    (run,) = runs(hub, runId=job)
    return [call["toolCallId"] for call in run["calls"]]


def test_a_stateless_webhook(hub):
    answer = post(hub, "/hooks/ping", '{"job": "p"}'.encode("utf-16"))
    assert answer.json() == {"accepted": 1, "rejected": []}
    assert [run["status"] for run in runs(hub, source="ping")] == ["completed"]


def test_state_is_kept_by_session_across_a_crash_until_it_is_dropped(hub):
    step(hub, "a")
    step(hub, "b")
    hub.kill()
    hub.start()
    step(hub, "a", last=True)
    step(hub, "a")
    assert (call_ids(hub, "a"), call_ids(hub, "b")) == (["step1", "step2", "step1"], ["step1"])


def test_its_events_are_masked_and_repaired(hub):
    step(hub, "masked", output="Authorization: Bearer abc12345def67890 \ud83d")
    (run,) = runs(hub, runId="masked")
    assert tools(run) == [("build", "ok")]
    assert "abc12345" not in run["calls"][0]["result"]
    assert run["calls"][0]["result"].endswith(" \ufffd")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"tool": 7}, "tool: expected str, got int"),
        ({"tool": ""}, "payload.toolName: expected text that is not empty"),
        ({"tool": "t" * 2000}, "payload.toolName has 2000 characters"),
        ({"took_ms": -0.5}, "payload.durationMs: expected float >= 0"),
    ],
)
def test_a_bad_payload_or_event_is_refused_by_name(hub, fields, reason):
    answer = step(hub, "bad", **fields)
    assert answer.status_code == 400
    assert reason in answer.json()["error"]
    assert step(hub, "good").status_code == 200


def test_its_route_is_described(hub):
    operation = hub.get("/openapi.json")["paths"]["/hooks/jobs"]["post"]
    assert (operation["summary"], operation["x-role"]) == ("Take one step of a job.", "ingest")
    assert operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith(
        "Step"
    )
