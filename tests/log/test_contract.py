"""What the hub needs of a log, on both logs."""

import asyncio
import random
import zlib

import pytest

from tests.log.logs import jetstream_log, running, sqlite_log, take


@pytest.fixture(params=["sqlite", "jetstream"])
def open_log(request, tmp_path, stream):
    if request.param == "sqlite":
        return lambda: sqlite_log(tmp_path)
    url = request.getfixturevalue("nats").url
    return lambda: jetstream_log(url, stream)


async def test_entries_come_back_in_order_at_rising_positions(open_log):
    sent = [b"%d" % n for n in range(100)]
    async with open_log() as log:
        for data in sent:
            await log.append(data)
        positions, received = zip(*await take(log, len(sent)), strict=True)
    assert list(received) == sent
    assert list(positions) == sorted(set(positions))
    assert positions[0] > 0


async def test_a_follower_waits_for_the_next_entry(open_log):
    async with open_log() as log, running(take(log, 1)) as follower:
        assert not (await asyncio.wait([follower], timeout=0.05))[0]
        await log.append(b"late")
        assert [data for _, data in await follower] == [b"late"]


@pytest.mark.parametrize("size", [0, 1, 32_767, 32_768, 32_769, 65_536, 3_000_000])
async def test_an_entry_of_any_size_and_content_is_unchanged(open_log, size):
    data = random.Random(size).randbytes(size)
    async with open_log() as log:
        await log.append(data)
        await log.append(b"next")
        entries = await take(log, 2)
    assert [data for _, data in entries] == [data, b"next"]
    async with open_log() as log:
        assert await take(log, 2) == entries


async def test_an_entry_that_looks_compressed_is_unchanged(open_log):
    data = zlib.compress(b"words", 1)
    async with open_log() as log:
        await log.append(data)
    async with open_log() as log:
        assert [found for _, found in await take(log, 1)] == [data]


async def test_a_reopened_log_has_its_id_and_goes_on_from_any_position(open_log):
    async with open_log() as log:
        for data in (b"a", b"b" * 100_000, b"c"):
            await log.append(data)
        id, entries = log.id, await take(log, 3)
    for n, (position, _) in enumerate(entries[:2]):
        async with open_log() as log:
            assert log.id == id
            assert await take(log, 2 - n, position) == entries[n + 1 :]


async def test_what_follows_a_release_is_kept(open_log):
    async with open_log() as log:
        await log.append(b"old")
        await log.append(b"new")
        (released, _), kept = await take(log, 2)
        await log.release(released)
    async with open_log() as log:
        await log.append(b"newer")
        first, second = await take(log, 2, released)
    assert first == kept
    assert second[1] == b"newer"
    assert second[0] > first[0]
