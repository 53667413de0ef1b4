import asyncio
import contextlib

from hub.log.jetstream import Broker, JetStreamLog, StreamPlan
from hub.log.sqlite import SqliteLog

PATIENCE = 60


@contextlib.asynccontextmanager
async def sqlite_log(folder):
    async with closing(log := SqliteLog(folder, 0, 1 << 20)):
        yield log


@contextlib.asynccontextmanager
async def jetstream_log(url, stream, **plan):
    broker, plan = Broker((url,)), StreamPlan(stream, **plan)
    # As a hub does with an empty folder: first learn which log this is.
    async with closing(scout := JetStreamLog(broker, plan, "", 0)):
        id = await asyncio.wait_for(scout.run(), PATIENCE)
    log = JetStreamLog(broker, plan, id, 0)
    async with closing(log), running(log.run()):
        await asyncio.wait_for(log._attached.wait(), PATIENCE)
        yield log


@contextlib.asynccontextmanager
async def closing(log):
    try:
        yield
    finally:
        await log.close()


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def take(log, count, after=0):
    async with asyncio.timeout(PATIENCE), contextlib.aclosing(log.follow(after)) as entries:
        return [await anext(entries) for _ in range(count)]


async def eventually(probe):
    async with asyncio.timeout(PATIENCE):
        while not (result := probe()):
            await asyncio.sleep(0.01)
    return result
