"""A channel between two hubs is whole and in order, or broken."""

import asyncio
import contextlib

import pytest

from hub.log import UnavailableError
from hub.log.jetstream import Broker, Channels, Connection
from tests.log.logs import eventually


@pytest.fixture
async def ends(nats, stream):
    accepted = []

    def accept(topic, channel):
        accepted.append(channel)
        return topic == "held"

    async with contextlib.AsyncExitStack() as stack:
        for node in ("far", "near"):
            connection = Connection(Broker((nats.url,)), node)
            stack.push_async_callback(connection.close)
            await connection.open()
            channels = Channels(connection, stream, node, accept)
            await channels.listen()
            await connection.client.flush()
        assert await channels.open("far", "elsewhere") is None
        with pytest.raises(UnavailableError):
            await channels.open("nobody", "held")
        yield await channels.open("far", "held"), accepted[-1]


async def test_a_sender_waits_for_a_slow_reader_and_loses_nothing(ends):
    near, far = ends
    messages, sent = [bytes([n]) * 300_000 for n in range(20)], []

    async def send():
        for message in messages:
            await near.send(message)
            sent.append(message)
        await near.close()

    sending = asyncio.create_task(send())
    await eventually(lambda: sent)
    await asyncio.wait([sending], timeout=0.2)
    assert len(sent) < 5
    assert [await far.receive() for _ in range(21)] == [*messages, None]
    await sending


async def test_a_message_that_nats_dropped_breaks_it_even_if_none_follows(ends, monkeypatch):
    near, far = ends
    await near.send(b"first")
    with monkeypatch.context() as patch:
        patch.setattr(near, "_subject", "nowhere")
        await near.send(b"lost")
    await near.keep_alive()
    assert await far.receive() == b"first"
    with pytest.raises(UnavailableError):
        await far.receive()


async def test_a_silent_peer_breaks_it(ends):
    near, _ = ends
    for _ in range(7):
        assert near.is_open
        await near.keep_alive()
    with pytest.raises(UnavailableError):
        await near.receive()


async def test_half_a_message_is_never_joined_to_the_next(ends, monkeypatch):
    near, far = ends
    publish = near._publish

    async def cancelled_while_flushing(*part):
        await publish(*part)
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(near, "_publish", cancelled_while_flushing)
        await near.send(bytes(300_000))
    with pytest.raises(UnavailableError):
        await near.send(b"next")
    assert await far.receive() is None
