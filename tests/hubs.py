"""A real hub in a thread of the test's own process, which starts far sooner than a subprocess."""

import asyncio
import dataclasses
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import cyclopts
import uvloop

from hub.cli.commands.serve import serve
from hub.node import server
from hub.settings import load_settings
from hub.testing import Hub

_PATIENCE_SECONDS = 60
_NEEDS_A_PROCESS = "this needs a hub in a subprocess: mark the test with @pytest.mark.process"
_command = cyclopts.App(default_command=serve)


class InProject:
    """One project of a hub, to use where a hub is expected. The hub's admin token reads it."""

    def __init__(self, hub, name):
        self._hub, self._prefix = hub, f"/p/{name}"
        self.url, self.ws_url = hub.url + self._prefix, hub.ws_url + self._prefix

    def __getattr__(self, name):
        return getattr(self._hub, name)

    def _request(self, path, body=None):
        return self._hub._request(self._prefix + path, body)

    get, send = Hub.get, Hub.send


class ThreadHub(Hub):
    """Like `Hub`, but it cannot be killed or signalled, and has no output of its own."""

    def __init__(self, *flags, data=None):
        super().__init__(*flags, data=data)
        self._serving = None

    def start(self):
        settings, ready = self._settings(), Future()

        async def run():
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            self._ask_to_stop = lambda: loop.call_soon_threadsafe(stop.set)

            async def report(url):
                # A hub that reopens its storage reports again.
                if not ready.done():
                    ready.set_result(url)

            await server.serve(settings, stop, report, say=lambda line: None)

        thread = ThreadPoolExecutor(1, "hub")
        serving = thread.submit(uvloop.run, run())
        thread.shutdown(wait=False)
        wait([ready, serving], _PATIENCE_SECONDS, FIRST_COMPLETED)
        if serving.done():
            error = serving.exception()
            raise RuntimeError(f"the hub did not start:\n{error}") from error
        self._serving = serving
        self.url = ready.result(timeout=0)
        self._env["HUB_PORT"] = str(urlsplit(self.url).port)

    def stop(self):
        """Raises whatever made the hub fail."""
        serving, self._serving = self._serving, None
        if serving is None:
            return
        if not serving.done():
            self._ask_to_stop()
        serving.result(_PATIENCE_SECONDS)

    def kill(self):
        raise NotImplementedError(_NEEDS_A_PROCESS)

    @property
    def pid(self):
        raise NotImplementedError(_NEEDS_A_PROCESS)

    @property
    def log(self):
        raise NotImplementedError(_NEEDS_A_PROCESS)

    def _settings(self):
        arguments = ["--data", str(self.data), *self._flags]
        _, bound, _ = _command.parse_args(arguments, exit_on_error=False)
        flags = bound.arguments["flags"]
        return load_settings(dataclasses.asdict(flags), self._env)
