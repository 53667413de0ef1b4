"""What producers and people are told when the hub itself fails."""

import msgspec
import pytest

from hub.engine.calls import handlers, timing
from hub.outputs.broadcast.live import LiveFilter
from hub.project import open_project
from hub.settings import ProjectSettings
from hub.wire import events
from tests.support import event, tool_start


def fail(*_):
    raise ZeroDivisionError


async def test_a_fault_on_one_event_refuses_that_event_alone(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(handlers.HANDLERS, events.ToolProgress, fail)
    sent = [tool_start("c1"), event("tool_progress", toolCallId="c1"), tool_start("c2")]
    async with open_project(ProjectSettings(data=tmp_path)) as hub:
        frame = await hub.ingest.read_frame(msgspec.json.encode(sent))
        answer = await hub.ingest.commit_frame("w1", frame, 0)
        (run,) = msgspec.json.decode(await hub.live.state(LiveFilter()))["runs"]
    assert (answer.accepted, [refusal.index for refusal in answer.rejected]) == (2, [1])
    assert [tool["toolCallId"] for tool in run["tools"]] == ["c1", "c2"]
    assert "ZeroDivisionError" in caplog.text


async def test_a_command_that_could_not_be_applied_is_not_called_done(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "import_timing", fail)
    async with open_project(ProjectSettings(data=tmp_path)) as hub:
        with pytest.raises(RuntimeError, match="could not be applied"):
            await hub.commands.import_timing("planner", {})
        assert hub.queries.health().status == "ok"
