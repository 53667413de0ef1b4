import contextlib
import json
import threading
import uuid

import pytest
from websockets.sync.server import serve

from hub.client import Client, HubError, Reader
from tests.client.support import PATIENT


def test_alerts_go_on_across_a_restart_and_from_a_stored_cursor(hub):
    stream = Reader(hub.url).alerts(kind=["tool_slow"], timeout=PATIENT)
    with Client(hub.url) as client, contextlib.closing(iter(stream)) as alerts:
        with client.tool_call("first", slow_after=0.01):
            fired = next(alerts)
            stored = stream.cursor
            hub.stop()
        hub.start()
        resolved = next(alerts)
        with client.tool_call("second", slow_after=0.01):
            assert next(alerts).tool_name == "second"
    assert (fired.tool_name, fired.state) == ("first", "firing")
    assert (resolved.id, resolved.state) == (fired.id, "resolved")

    later = Reader(hub.url).alerts(kind="tool_slow", after=stored, timeout=PATIENT)
    with contextlib.closing(iter(later)) as alerts:
        assert [next(alerts).tool_name for _ in range(3)] == ["first", "second", "second"]


async def test_async_reading_with_failover(shared_hub, client, absent_url):
    agent = str(uuid.uuid4())
    reader = Reader([absent_url, shared_hub.url])
    stream = reader.alerts(agent=agent, timeout=PATIENT)
    async with contextlib.aclosing(aiter(stream)) as alerts:
        with client.run(agent), client.tool_call("hang", slow_after=0.01):
            assert (await anext(alerts)).state == "firing"
            (run,) = await reader.live_async(agent=agent)
            assert run.tool_names == ["hang"]
        assert (await anext(alerts)).state == "resolved"
        # The run's end may travel in a later batch than the call's.
        assert client.flush(PATIENT)
        assert await reader.live_async(agent=agent) == []


async def test_silence_times_out(shared_hub, absent_url):
    for url in (shared_hub.url, absent_url):
        stream = Reader(url).alerts(agent="nobody", timeout=0.1)
        with pytest.raises(TimeoutError, match="no alert came"):
            next(iter(stream))
        with pytest.raises(TimeoutError, match="no alert came"):
            await anext(aiter(stream))


def test_live_state_of_an_absent_hub_is_an_error(absent_url):
    with pytest.raises(HubError, match=absent_url):
        Reader(absent_url).live()


def test_gaps_heartbeats_and_what_a_newer_hub_may_send():
    alert = {"id": "a", "kind": "new_kind", "severity": "info", "message": "m"}
    alert |= {"firedAtMs": 1, "source": "s", "newField": 1}
    scripts = [
        [{"type": "new_frame"}, {"type": "heartbeat", "cursor": "a&b", "atMs": 1}],
        [{"type": "gap"}, {"type": "alert", "cursor": "next", "alert": alert}],
    ]
    paths, gaps = [], []

    def play(socket):
        paths.append(socket.request.path)
        for frame in scripts.pop(0):
            socket.send(json.dumps(frame))

    with serve(play, "127.0.0.1", 0) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        reader = Reader(f"127.0.0.1:{server.socket.getsockname()[1]}/hub")
        stream = reader.alerts(on_gap=lambda: gaps.append(1), timeout=PATIENT)
        with contextlib.closing(iter(stream)) as alerts:
            assert next(alerts).kind == "new_kind"
    thread.join()
    assert (paths[1], gaps, stream.cursor) == ("/hub/ws/alerts?after=a%26b", [1], "next")
