"""A real hub for tests, in its own process on a free loopback port.

with Hub("--slow-default", "100ms") as hub:
    run_my_agent(hub_url=hub.url)
    assert hub.get("/api/runs")["runs"][0]["status"] == "completed"
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

__all__ = ["Hub"]

T = TypeVar("T")
_STARTED = re.compile(r"^Livehub is at (http://\S+:(\d+)),", re.MULTILINE)
_PATIENCE_SECONDS = 60
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Hub:
    """Runs `livehub serve` with the given flags. It ignores the caller's `HUB_*` variables."""

    def __init__(
        self, *flags: str, data: Path | str | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="livehub-test-")
        self._output = Path(self._scratch.name, "output")
        self._flags = [str(flag) for flag in flags]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HUB_")}
        self._env = {**inherited, "HUB_PORT": "0", **(env or {})}
        self._process: subprocess.Popen[bytes] | None = None
        self.data = Path(data or Path(self._scratch.name, "data"))
        self.url = ""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._scratch.cleanup()

    @property
    def ws_url(self) -> str:
        return "ws" + self.url.removeprefix("http")

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("the hub is not running")
        return self._process.pid

    @property
    def log(self) -> str:
        """All that the hub has printed."""
        return self._output.read_text(errors="replace")

    def start(self) -> None:
        """Start the hub; after `stop` or `kill`, on the same port and folder."""
        command = [sys.executable, "-m", "hub", "serve", "--data", str(self.data), *self._flags]
        with self._output.open("ab") as output:
            before = len(self.log)
            process = self._process = subprocess.Popen(
                command, env=self._env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

        def started() -> re.Match[str] | None:
            if process.poll() is not None:
                raise RuntimeError(f"the hub did not start:\n{self.log[before:]}")
            return _STARTED.search(self.log, before)

        self.url, self._env["HUB_PORT"] = self.wait_for(started, _PATIENCE_SECONDS).groups()

    def stop(self) -> None:
        """Stop the hub as a service manager would."""
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(_PATIENCE_SECONDS)
            finally:
                self.kill()

    def kill(self) -> None:
        """Stop the hub as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def get(self, path: str, **params: object) -> Any:
        """The JSON answer of a route. An error status raises `RuntimeError`."""
        status, answer = self._request(f"{path}?{urlencode(params)}" if params else path)
        if status >= 400:
            raise RuntimeError(f"GET {path} answered {status}: {answer}")
        return answer

    def send(self, events: Iterable[Mapping[str, Any]], source: str = "test") -> Any:
        """Post events, and return the answer once they are applied."""
        body = json.dumps(list(events)).encode()
        return self._request(f"/api/events?{urlencode({'source': source})}", body)[1]

    @staticmethod
    def wait_for(probe: Callable[[], T | None], timeout: float = 10) -> T:
        """Call `probe` until it gives something true, and return that."""
        deadline = time.monotonic() + timeout
        while not (result := probe()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"still {result!r} after {timeout} s")
            time.sleep(0.02)
        return result

    def _request(self, path: str, body: bytes | None = None) -> tuple[int, Any]:
        flags = dict(zip(self._flags, self._flags[1:], strict=False))
        token = flags.get("--token") or self._env.get("HUB_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(self.url + path, body, headers)
        try:
            response = _direct.open(request, timeout=_PATIENCE_SECONDS)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, json.load(response)
