"""Network links on loopback that a test can cut."""

import asyncio
import contextlib
import threading


class Links:
    """A link that is cut drops everything in silence, as a partition does."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._servers, self._cut, self._pipes = [], set(), set()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def close():
            for server in self._servers:
                server.close()
            for pipe in self._pipes:
                pipe.cancel()
            await asyncio.gather(*self._pipes, return_exceptions=True)

        self._run(close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def add(self, port, *ends):
        """A port that leads to `port`, unless one of the named ends is cut off."""

        def accept(reader, writer):
            self._pipes.add(asyncio.create_task(self._carry(reader, writer, port, set(ends))))

        server = self._run(asyncio.start_server(accept, "127.0.0.1", 0))
        self._servers.append(server)
        return server.sockets[0].getsockname()[1]

    @contextlib.contextmanager
    def cutting_off(self, end):
        self._cut.add(end)
        try:
            yield
        finally:
            self._cut.discard(end)

    async def _carry(self, reader, writer, port, ends):
        async def copy(source, sink):
            has_lost_data = False
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while data := await source.read(65536):
                    if ends & self._cut:
                        has_lost_data = True
                    elif has_lost_data:
                        return
                    else:
                        sink.write(data)
                        await sink.drain()

        with contextlib.suppress(OSError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
