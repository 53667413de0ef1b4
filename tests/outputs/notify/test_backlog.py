"""The backlog against the real feed and fold, with history that has been cut short."""

import asyncio
import contextlib

import msgspec

from hub.engine.changes import AlertChange
from hub.engine.engine import Engine
from hub.engine.records import Delivered, RegisterTargets
from hub.engine.state import Firing, Progress
from hub.outputs.broadcast.alerts import AlertFeed
from hub.outputs.notify.backlog import Backlog
from hub.outputs.notify.driver import Deliveries
from hub.project import open_project
from hub.settings import ProjectSettings
from hub.settings.targets import Target
from tests.outputs.notify.alerts import alert
from tests.outputs.notify.receiver import SECRET, Receiver, failure
from tests.support import PATIENCE

TARGET = Target("webhook", "http://localhost", id="t")


class Past:
    """Ten changes, of which the second is still firing."""

    def __init__(self):
        self.engine = Engine()
        self.engine.apply(RegisterTargets(["t"]))
        self.engine.state.alert_changes = 10
        self.engine.state.firing["2"] = Firing(alert(id="2"), announced=2)
        self.kept = [AlertChange(n, alert(id=str(n))) for n in range(1, 11)]

    def restart(self):
        async def after(n):
            return [change for change in self.kept if change.n > n][:3]

        self.engine = Engine(self.engine.checkpoint())
        feed = AlertFeed("log", self.engine.state, lambda: 0, after, None, None)
        return Backlog(TARGET, feed, self.engine.state.targets["t"])


async def drain(backlog):
    items = []
    while backlog.has_more:
        items += await backlog.take(2, 0)
    return items, [item.id for item in items]


async def test_expired_changes_are_a_gap_and_what_is_kept_or_firing_still_comes():
    past = Past()
    del past.kept[:7]
    backlog = past.restart()
    _, ids = await drain(backlog)
    assert ids == ["gap_log-7", "msg_log-2", "msg_log-8", "msg_log-9", "msg_log-10"]
    past.engine.apply(backlog.unsaved(0))
    assert (await drain(past.restart()))[1] == ids


async def test_only_what_was_not_settled_comes_again():
    past = Past()
    backlog = past.restart()
    items, _ = await drain(backlog)
    for item in items:
        item.attempts = 3
        failed = item.n in (1, 2, 9)
        backlog.note(item, "no" if failed else None, 0, 5000 if failed else None)
    past.engine.apply(backlog.unsaved(paused_until=7000))
    assert backlog.unsaved(7000) is None
    del past.kept[:5]
    items, ids = await drain(past.restart())
    assert ids == ["gap_log-1", "msg_log-2", "msg_log-9"]
    assert items[-1].attempts == 3
    assert past.engine.state.targets["t"].paused_until == 7000


def test_a_late_record_undoes_nothing():
    engine = Past().engine
    engine.apply(Delivered("t", 5, []))
    engine.apply(Delivered("t", 3, [], owed=[2, 3]))
    assert engine.state.targets["t"] == Progress(5)


async def test_delivery_can_be_cancelled_and_started_again_at_any_moment(tmp_path):
    with Receiver() as receiver:
        settings = ProjectSettings(data=tmp_path, webhook=(receiver.url,), webhook_secret=SECRET)
        async with (
            open_project(ProjectSettings(data=tmp_path)) as hub,
            asyncio.timeout(PATIENCE * 2),
        ):
            state, commit = hub.pipeline.engine.state, hub.pipeline.commit
            deliveries = Deliveries(settings, state, hub.alerts, commit, hub.pipeline.clock)
            await commit(deliveries.enlistment)
            body = msgspec.json.encode([failure(f"run{i}") for i in range(60)])
            await hub.ingest.commit_frame("test", await hub.ingest.read_frame(body), len(body))
            turns = 0
            while deliveries.describe()[0].behind:
                turns += 1
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(deliveries.run(), 0.002 * turns**1.5)
    assert turns > 3
    frames = {r.id: msgspec.json.encode(r.verified()) for r in receiver.accepted}
    assert len(frames) == len(set(frames.values())) == 60
