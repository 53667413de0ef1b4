"""Reads a framework's stream of events as the work of one run or tool call."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeVar

from hub.client._reporting.boundaries import Enclosing

T = TypeVar("T")


async def read_inside(block: Enclosing, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """Pass `items` on. While each is made, the run or call is current and can be cancelled.

    Between items the reader's own code runs, which is neither in it nor interrupted. A cancel from
    the hub raises `RunCancelled` or `CallCancelled`. The run or call is left for you to end.
    """
    async with aclosing(items):
        while True:
            block.attach()
            block._open_scope(None)
            try:
                item = await anext(items)
            except StopAsyncIteration:
                block._close_scope(None)
                return
            except BaseException as error:
                replacement = block._close_scope(error)
                if replacement is None:
                    raise
                raise replacement from error
            finally:
                block.detach()
            block._close_scope(None)
            yield item
