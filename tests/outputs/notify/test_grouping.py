"""What a grouped target is sent, from the real fold, feed and backlog on a fake clock."""

import pytest

from hub.engine.records import AddSilence, RegisterTargets
from hub.outputs.broadcast.alerts import AlertFeed
from hub.outputs.notify.backlog import Backlog
from hub.settings.targets import Target
from hub.wire.alerts import Matchers, NewSilence
from tests.engine.bench import HOUR, MINUTE, SECOND, Bench
from tests.outputs.notify.receiver import failure, recovery
from tests.support import event


class Chat:
    """With `restarts`, the hub starts again from its checkpoint before every look."""

    def __init__(self, restarts, **filters):
        self.bench, self.restarts, self.changes = Bench(), restarts, []
        self.target = Target("notify", "json://localhost", id="t", **filters)
        self.bench.listeners.append(lambda _, changes: self.changes.extend(changes.announced))
        self.backlog = None

    async def stored_after(self, n):
        return self.changes[n:]

    async def look(self, arrives=True):
        """The agent and state of each change that is sent now."""
        bench = self.bench
        if self.backlog is None or self.restarts:
            bench.apply(RegisterTargets(["t"]))
            bench.restart()
            state = bench.engine.state
            feed = AlertFeed("log", state, lambda: bench.now, self.stored_after, None, None)
            self.backlog = Backlog(self.target, feed, state.targets["t"])
        items = []
        for _ in range(2):
            while self.backlog.has_more:
                items += await self.backlog.take(50, bench.now)
            self.backlog.release(bench.now)
        while self.backlog.has_more:
            items += await self.backlog.take(50, bench.now)
        for item in items if arrives else ():
            self.backlog.note(item, None, bench.now, None)
        if record := self.backlog.unsaved(0):
            bench.apply(record)
        return [(item.alert.agent, item.alert.state) for item in items]


@pytest.fixture(params=[False, True], ids=["running", "restarting"])
async def chat(request):
    chat = Chat(request.param)
    await chat.look()
    return chat


async def test_at_once_then_each_interval_while_it_grows_then_resolved(chat):
    bench = chat.bench
    bench.send(failure("a"), failure("b"))
    assert await chat.look() == [("a", "firing")]
    bench.advance(5 * MINUTE - SECOND)
    bench.send(failure("c"), failure("other", error="disk full"))
    assert await chat.look() == [("other", "firing")]
    bench.advance(SECOND)
    assert await chat.look() == [("c", "firing")]
    bench.advance(10 * MINUTE)
    bench.send(recovery("a"), recovery("c"))
    assert await chat.look() == []
    bench.send(recovery("b"), recovery("other"))
    assert await chat.look() == [("b", "resolved"), ("other", "resolved")]
    assert await chat.look() == []
    progress = bench.engine.state.targets["t"]
    assert (progress.held, progress.owed) == ({}, {})


async def test_each_wait_for_a_person_is_told():
    chat = Chat(False, min_severity="info")
    await chat.look()
    chat.bench.send(*(event("wait_start", run, {"concurrent": True}) for run in "abc"))
    chat.bench.advance(MINUTE)
    assert await chat.look() == [("w1", "firing")] * 3


async def test_a_message_that_never_arrived_is_sent_again():
    chat = Chat(True)
    await chat.look()
    for step, sent in (
        ([failure("a"), failure("b")], ("a", "firing")),
        ([recovery("a"), recovery("b")], ("b", "resolved")),
    ):
        chat.bench.send(*step)
        assert await chat.look(arrives=False) == [sent]
        assert await chat.look() == [sent]
        assert await chat.look() == []


async def test_a_new_target_hears_once_of_what_is_firing():
    chat = Chat(True)
    chat.bench.send(*map(failure, "abc"))
    assert await chat.look() == [("a", "firing")]
    chat.bench.send(failure("d"))
    assert await chat.look() == []


async def test_it_hears_the_end_though_the_last_alert_was_silenced(chat):
    bench = chat.bench
    bench.apply(AddSilence("s", NewSilence(Matchers(agent="quiet"), HOUR)))
    bench.send(failure("quiet"))
    assert await chat.look() == []
    bench.send(failure("a"), recovery("a"))
    assert await chat.look() == [("a", "firing")]
    bench.send(recovery("quiet"))
    assert await chat.look() == [("a", "resolved")]
