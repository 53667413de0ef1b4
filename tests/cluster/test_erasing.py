"""What is deleted, or has expired, leaves NATS too."""

import asyncio
import gzip
import random

import nats as nats_py
import pytest
from nats.js.errors import Error as JetStreamError

from tests.cluster.servers import health, healthy, until
from tests.history.traces import found_in, marked_word
from tests.support import call, event, only_run, tool_start


def stored_in_nats(server, stream, words, scratch):
    """Those of the words that the stream or its snapshot holds. None if they changed meanwhile."""

    async def download():
        async with await nats_py.connect(server.url) as client:
            js = client.jetstream()
            state = (await js.stream_info(stream)).state
            positions = range(state.first_seq, state.last_seq + 1)
            entries = [(await js.get_msg(stream, position)).data for position in positions]
            (scratch / "entries").write_bytes(b"".join(entries))
            if server.stream(f"OBJ_{stream}-checkpoint")["state"]["messages"]:
                store = await js.object_store(f"{stream}-checkpoint")
                name = (await js.stream_info(stream)).config.subjects[0].rpartition(".")[2]
                packed = await asyncio.wait_for(store.get(name), 5)
                (scratch / "snapshot.db").write_bytes(gzip.decompress(packed.data))

    scratch.mkdir(exist_ok=True)
    try:
        asyncio.run(download())
    except (JetStreamError, TimeoutError):
        return None
    return found_in(scratch, words)


@pytest.mark.parametrize("way", ["deleted", "expired"])
def test_a_run_leaves_the_stream_and_the_snapshot(way, nats, stream, start_hub, tmp_path):
    flags = ["--nats", nats.url, "--nats-stream", stream]
    flags += ["--retain", "1s"] if way == "expired" else []
    hub = healthy(start_hub(*flags))
    gone, kept = words = [marked_word(random.Random(n)) for n in range(2)]
    hub.send([event("turn_start", userPrompt=gone)], "gone")
    hub.send([tool_start(args={"text": kept})], "kept")
    assert stored_in_nats(nats, stream, words, tmp_path / "before") == {gone, kept}
    hub.send([event("run_end")], "gone")
    if way == "deleted":
        assert call(hub, "DELETE", "/api/runs?source=gone").json()["deleted"] == 1
        # What is owed to NATS outlasts the process.
        hub.stop()
        hub.start()
    until(lambda: stored_in_nats(nats, stream, words, tmp_path / "after") == {kept})
    assert nats.stream(stream)["state"]["first_seq"] > 1

    # NATS alone still has all the rest.
    hub.stop()
    fresh = healthy(start_hub(*flags))
    assert only_run(fresh)["calls"][0]["args"] == {"text": kept}
    assert "historySinceMs" not in health(fresh)
