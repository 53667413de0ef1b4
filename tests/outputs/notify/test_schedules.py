"""Hours of retries on a fake clock."""

from itertools import pairwise

import pytest

from hub.engine.policy import HOUR, MINUTE, SECOND
from hub.outputs.notify.schedules import ChatSchedule, WebhookSchedule
from hub.outputs.notify.transport import Failure, Notification
from hub.outputs.notify.webhook import retry_after
from tests.outputs.notify.alerts import alert

ERROR = Failure("answered 500")
OBJECTION = Failure("answered 422", bad_content=True)


class Simulation:
    def __init__(self, schedule, answer):
        self.schedule, self.answer = schedule, answer
        self.now = self.count = 0
        self.backlog, self.attempts, self.delivered, self.given_up = [], [], {}, []

    def add(self, *ids):
        for id in ids:
            self.count += 1
            self.backlog.append(Notification("id", "cursor", alert(id=str(id)), self.count))

    def run(self, duration):
        schedule, end = self.schedule, self.now + duration
        while True:
            room = schedule.room
            schedule.add(self.backlog[:room], self.now)
            del self.backlog[:room]
            if (at := schedule.next_at()) is None or at > end:
                self.now = end
                return
            self.now = max(self.now, at)
            for items in list(iter(lambda: schedule.take(self.now), [])):
                self._attempt(items)

    def _attempt(self, items):
        self.attempts.append((self.now, [item.n for item in items]))
        for item in items:
            item.attempts += 1
        failure = self.answer(items[0])
        retry_at = self.schedule.report(items, failure, self.now)
        if failure is None:
            self.delivered |= {item.n: self.now for item in items}
        elif retry_at is None:
            self.given_up += [item.n for item in items]


@pytest.mark.parametrize("schedule", [WebhookSchedule, ChatSchedule])
def test_retries_start_at_five_seconds_and_back_off_with_jitter(schedule):
    simulation = Simulation(schedule(), lambda item: ERROR)
    simulation.add("a")
    simulation.run(HOUR)
    waits = [b - a for (a, _), (b, _) in pairwise(simulation.attempts)]
    for wait, seconds in zip(waits, [5, 10, 20, 40, 80, 160, 300, 300], strict=False):
        assert wait == pytest.approx(seconds * SECOND, rel=0.151)
    assert len(set(waits[6:])) > 1


@pytest.mark.parametrize("schedule", [WebhookSchedule, ChatSchedule])
@pytest.mark.parametrize("changes", [3, 1500])
def test_a_receiver_that_is_down_for_a_day_loses_nothing_and_is_not_hammered(schedule, changes):
    simulation = Simulation(schedule(), lambda item: ERROR)
    simulation.add(*(n // 2 for n in range(changes)))
    simulation.run(24 * HOUR)
    assert len(simulation.attempts) < 700
    simulation.answer = lambda item: None
    simulation.run(6 * MINUTE)
    assert sorted(simulation.delivered) == list(range(1, changes + 1))
    order = {n: place for place, n in enumerate(simulation.delivered)}
    assert all(order[n] < order[n + 1] for n in range(1, changes, 2))


def test_a_wrong_secret_loses_nothing():
    simulation = Simulation(WebhookSchedule(), lambda item: OBJECTION)
    simulation.add(*range(20))
    simulation.run(5 * HOUR)
    simulation.answer = lambda item: None
    simulation.run(6 * MINUTE)
    assert len(simulation.delivered) == 20


@pytest.mark.parametrize("failure", [ERROR, OBJECTION])
def test_a_change_that_is_always_refused_delays_no_other_and_is_given_up(failure):
    simulation = Simulation(WebhookSchedule(), lambda item: failure if item.n == 1 else None)
    simulation.add("poison", "poison")
    for minute in range(60):
        simulation.add(minute)
        n, now = simulation.count, simulation.now
        simulation.run(MINUTE)
        assert simulation.delivered[n] == now
    assert simulation.given_up == [1]
    assert simulation.delivered[2] > 20 * MINUTE


@pytest.mark.parametrize("failure", [ERROR, OBJECTION])
def test_a_crowd_of_refused_changes_does_not_shut_out_a_good_one(failure):
    simulation = Simulation(WebhookSchedule(), lambda item: failure if item.n <= 100 else None)
    simulation.add(*range(100))
    simulation.run(HOUR)
    simulation.add("good")
    simulation.run(6 * MINUTE)
    assert list(simulation.delivered) == [101]


def test_refused_changes_make_room_when_they_fill_the_window():
    simulation = Simulation(WebhookSchedule(), lambda item: OBJECTION if item.n % 2 else None)
    simulation.add(*range(WebhookSchedule.WINDOW * 3))
    simulation.run(MINUTE)
    assert len(simulation.delivered) == WebhookSchedule.WINDOW * 3 // 2


def test_retry_after_pauses_the_whole_target():
    simulation = Simulation(WebhookSchedule(), lambda item: Failure("answered 429", pause_ms=HOUR))
    simulation.add("a")
    simulation.run(MINUTE)
    simulation.answer = lambda item: None
    simulation.add("b")
    simulation.run(2 * HOUR)
    assert simulation.delivered == {1: HOUR, 2: HOUR}


@pytest.mark.parametrize(
    ("header", "pause"),
    [
        ("120", 2 * MINUTE),
        ("Thu, 01 Jan 1970 01:00:00 GMT", HOUR - SECOND),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 0),
        ("9" * 30, 24 * HOUR),
        *((nonsense, 0) for nonsense in ("", "-5", "soon", "²")),
    ],
)
def test_retry_after_is_read_in_both_forms(header, pause):
    assert retry_after(header, now=SECOND) == pause


def test_a_storm_makes_a_few_messages():
    simulation = Simulation(ChatSchedule(), lambda item: None)
    for n in range(500):
        simulation.add(n)
        simulation.run(40)
    simulation.run(MINUTE)
    assert len(simulation.delivered) == 500
    assert [at for at, _ in simulation.attempts] == [SECOND, 16 * SECOND, 31 * SECOND]
