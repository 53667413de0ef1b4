"""A node's application on the test's own event loop, with no socket."""

import asyncio
import contextlib

from hub.node.access.checks import Access
from hub.node.app import create_app
from hub.node.node import Node


@contextlib.asynccontextmanager
async def running_app(settings):
    node, stop = Node(settings, Access(settings, "127.0.0.1")), asyncio.Event()
    running = asyncio.create_task(node.run(stop))
    try:
        await node.started.wait()
        yield create_app(node), node
    finally:
        stop.set()
        await running
