"""Wrong tokens are slowed down, and right ones still get in."""

import asyncio
from collections import Counter

import pytest
from starlette.exceptions import HTTPException

from hub.node.access import throttle
from hub.node.access.throttle import FREE_GUESSES, INTERVAL_SECONDS, MAX_ADDRESSES, Throttle
from hub.settings import Settings
from tests.node.apps import running_app

LONG, SHORT = "x" * throttle.UNGUESSABLE_CHARS, "hunter2"
GUESSER, NEIGHBOUR = "192.0.2.1", "192.0.2.2"
ROOM = FREE_GUESSES + int(throttle.MAX_WAIT_SECONDS / INTERVAL_SECONDS)


class Guesser:
    def __init__(self):
        self.now, self.guesses = 1000.0, 0
        self.throttle = Throttle(lambda: self.now)

    def guess(self, address=GUESSER, token=None):
        """The delay, or None for 429."""
        self.guesses += 1
        try:
            return self.throttle.delay_wrong(address, token or b"%d" % self.guesses)
        except HTTPException as refusal:
            assert (refusal.status_code, refusal.headers) == (429, {"retry-after": "6"})
            return None


def test_a_few_mistakes_are_free_and_then_each_waits_for_the_one_before():
    guesser = Guesser()
    delays = [guesser.guess() for _ in range(FREE_GUESSES + 3)]
    assert delays == [0] * FREE_GUESSES + [0.25, 0.5, 0.75]
    guesser.now += 60
    assert guesser.guess() == 0


def test_a_hundred_connections_learn_no_more_than_one():
    guesser, answered = Guesser(), 0
    for _ in range(60 * 8):
        answered += sum(guesser.guess() is not None for _ in range(100))
        guesser.now += 1 / 8
    assert answered == pytest.approx(ROOM + 60 / INTERVAL_SECONDS, abs=1)


def test_a_short_token_is_answered_just_as_a_guess_would_be():
    guesser = Guesser()
    for _ in range(ROOM):
        assert guesser.throttle.delay_right(GUESSER, SHORT) == guesser.guess()
    assert guesser.guess() is None
    with pytest.raises(HTTPException, match="429"):
        guesser.throttle.delay_right(GUESSER, SHORT)
    assert guesser.throttle.delay_right(GUESSER, LONG) == 0
    assert guesser.throttle.delay_right(NEIGHBOUR, SHORT) == 0


def test_sending_a_guess_twice_does_not_get_it_past_a_full_queue():
    guesser = Guesser()
    while guesser.guess() is not None:
        pass
    assert [guesser.guess(token=b"twice") for _ in range(2)] == [None, None]


def test_agents_that_repeat_an_old_token_wait_but_hold_up_nobody():
    guesser = Guesser()
    assert [guesser.guess(token=b"old") for _ in range(500)] == [0] + [INTERVAL_SECONDS] * 499
    assert guesser.throttle.delay_right(GUESSER, SHORT) == 0


@pytest.mark.parametrize("form", ["2001:db8::{:x}", "no address {}"])
def test_one_machine_s_many_names_are_one_address(form):
    guesser = Guesser()
    assert sum(guesser.guess(form.format(n)) is not None for n in range(200)) == ROOM


def test_more_addresses_than_the_table_holds_share_one_queue():
    guesser = Guesser()
    addresses = ["10.0.{}.{}".format(*divmod(n, 256)) for n in range(10 * MAX_ADDRESSES)]
    assert sum(guesser.guess(address) is not None for address in addresses) == MAX_ADDRESSES + ROOM
    guesser.now += 60
    assert guesser.guess(addresses[-1]) == 0


async def status_in_process(app, kind, path, headers, body=b""):
    scope = {
        "type": "websocket" if kind == "WS" else "http",
        "method": kind,
        "path": path,
        "query_string": b"",
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
        "client": (GUESSER, 1),
        "extensions": {"websocket.http.response": {}},
    }
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    await app(scope, receive, send)
    return sent[0]["status"]


def test_every_way_to_try_a_token_shares_the_queue(tmp_path, monkeypatch):
    # Nothing is earned back while the test runs, and nothing waits.
    monkeypatch.setattr(throttle, "INTERVAL_SECONDS", 3600)

    async def scenario():
        async with running_app(Settings(data=tmp_path, token=LONG, read_token=SHORT)) as (
            app,
            node,
        ):

            def every_way(token):
                bearer = {"authorization": f"Bearer {token}"}
                cookie = {"cookie": f"{node.access.cookie}=read.1.{token}"}
                return [
                    ("GET", "/api/live", bearer),
                    ("GET", "/api/whoami", bearer),
                    ("WS", "/ws/ingest", bearer),
                    ("POST", "/sign-in", {}, f"token={token}".encode()),
                    ("GET", "/api/live", cookie),
                    ("GET", "/sign-in", bearer),
                ]

            def statuses(ways):
                return asyncio.gather(*(status_in_process(app, *way) for way in ways))

            first = await statuses(every_way(f"guess-{n}")[n % 5] for n in range(100))
            assert Counter(first) == {401: FREE_GUESSES, 429: 100 - FREE_GUESSES}
            assert (
                await statuses(every_way("another"))
                == await statuses(every_way(SHORT))
                == [429] * 6
            )
            assert await statuses(every_way(LONG)[n] for n in (0, 1, 3)) == [200, 200, 303]
            assert await statuses([("GET", "/healthz", every_way("another")[0][2])]) == [200]

    asyncio.run(scenario())
