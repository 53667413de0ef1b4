"""What only a shared log has to do."""

import asyncio
import contextlib

import nats as nats_py
import pytest

from hub.log import UnavailableError
from hub.log.jetstream import Broker, JetStreamLog, Lease, StreamPlan
from hub.log.jetstream.reader import PART
from hub.storage import UnusableDataError
from tests.log.logs import PATIENCE, closing, eventually, jetstream_log, running, take


@contextlib.asynccontextmanager
async def jetstream(server):
    async with await nats_py.connect(server.url) as client:
        yield client.jetstream()


async def test_large_entries_of_two_writers_interleave_and_are_read_from_anywhere(nats, stream):
    async def write(log, letter):
        for n in range(4):
            await log.append(letter * (200_000 + n))

    async with jetstream_log(nats.url, stream) as one, jetstream_log(nats.url, stream) as two:
        await asyncio.gather(write(one, b"a"), write(two, b"b"))
        entries = await take(one, 8)
        assert sorted(data for _, data in entries) == [
            letter * (200_000 + n) for letter in (b"a", b"b") for n in range(4)
        ]
        # An entry is seven messages, so some ended in the middle of the other writer's.
        assert any(position % 7 for position, _ in entries)
        for n, (position, _) in enumerate(entries[:-1]):
            assert await take(two, 7 - n, position) == entries[n + 1 :]


async def test_the_parts_of_a_writer_that_died_are_passed_over(nats, stream):
    async with jetstream_log(nats.url, stream) as log, jetstream(nats) as js:
        await js.publish(f"{stream}.append.{log.id}", PART.pack(True, 0) + b"half")
        await log.append(b"whole")
        assert await take(log, 1) == [(2, b"whole")]


async def test_a_follower_misses_nothing_across_a_restart_of_the_server(own_nats, stream):
    async with jetstream_log(own_nats.url, stream) as log, running(take(log, 2)) as follower:
        await log.append(b"before")
        own_nats.stop()
        await eventually(lambda: log.problem)
        with pytest.raises(UnavailableError, match="cannot reach NATS"):
            await log.append(b"during")
        own_nats.start()
        async with jetstream_log(own_nats.url, stream) as other:
            await other.append(b"after")
        assert await follower == [(1, b"before"), (2, b"after")]


async def test_a_follower_that_was_left_behind_says_so_and_appends_nothing(nats, stream):
    async with jetstream_log(nats.url, stream, max_bytes=100_000) as writer:
        for _ in range(20):
            await writer.append(b"x" * 10_000)
        assert nats.stream(stream)["state"]["bytes"] <= 100_000
        async with jetstream_log(nats.url, stream) as late, running(take(late, 1, after=5)):
            assert "waiting for a snapshot" in await eventually(lambda: late.problem)
            assert late.needs_through == 6
            with pytest.raises(UnavailableError):
                await late.append(b"unseen")


@pytest.mark.parametrize("deny_purge", [False, True])
async def test_entries_are_dropped_exactly_even_where_purges_are_denied(nats, stream, deny_purge):
    async with jetstream_log(nats.url, stream) as log, jetstream(nats) as js:
        await js.update_stream((await js.stream_info(stream)).config.evolve(deny_purge=deny_purge))
        for n in range(10):
            await log.append(b"%d" % n)
        await log.drop_through(7)
        await log.append(b"later")
        assert (await log.extent())[:2] == (8, 11)


async def test_a_stream_is_resized_only_when_a_size_is_given(nats, stream):
    for given, expected in ((2_000_000, 2_000_000), (None, 2_000_000), (3_000_000, 3_000_000)):
        async with jetstream_log(nats.url, stream, max_bytes=given):
            assert nats.stream(stream)["config"]["max_bytes"] == expected


async def test_a_stream_that_was_replaced_is_never_written_to(nats, stream):
    async with jetstream_log(nats.url, stream) as old:
        id = old.id
    log = JetStreamLog(Broker((nats.url,)), StreamPlan(stream), id, 0)
    async with closing(log), jetstream(nats) as js:
        watching = asyncio.create_task(log.run())
        await log.append(b"fine")
        await js.delete_stream(stream)
        with pytest.raises(UnavailableError):
            await log.append(b"lost")
        assert "has no stream" in await eventually(lambda: log.problem)
        async with jetstream_log(nats.url, stream):
            with pytest.raises(UnusableDataError, match="belongs to another log"):
                await asyncio.wait_for(watching, PATIENCE)
    assert nats.stream(stream)["state"]["messages"] == 0


async def test_a_stream_that_has_less_than_the_folder_is_refused(nats, stream):
    async with jetstream_log(nats.url, stream) as first:
        await first.append(b"one")
    async with closing(log := JetStreamLog(Broker((nats.url,)), StreamPlan(stream), first.id, 2)):
        with pytest.raises(UnusableDataError, match="has lost entries"):
            await asyncio.wait_for(log.run(), PATIENCE)


async def test_the_stream_of_another_program_is_left_alone(nats, stream):
    async with jetstream(nats) as js:
        await js.add_stream(name=stream, subjects=[f"{stream}.orders"])
    with pytest.raises(UnusableDataError, match="is not Livehub's"):
        async with jetstream_log(nats.url, stream):
            pass


async def test_the_lease_has_one_holder_and_moves_when_that_is_unfit(nats, stream):
    working, most, unfit = set(), [], set()

    def contend(log):
        async def job():
            working.add(log.node)
            most.append(len(working))
            try:
                await asyncio.Future()
            finally:
                working.discard(log.node)

        lease = Lease(log._connection, stream, log.node, lambda: 1, term=0.5)
        return running(lease.run(job, lambda: log.node not in unfit))

    async with contextlib.AsyncExitStack() as stack:
        logs = [await stack.enter_async_context(jetstream_log(nats.url, stream)) for _ in range(3)]
        for log in logs:
            await stack.enter_async_context(contend(log))
        for _ in logs:
            unfit.update(await eventually(lambda: working - unfit))
        await eventually(lambda: not working)
    assert len(unfit) == 3
    assert set(most) == {1}
