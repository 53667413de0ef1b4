"""A cluster of the second release opens with its data."""

import contextlib
import random

from hub.testing import Hub
from tests.cluster.servers import health, healthy, settled, until
from tests.cluster.test_erasing import stored_in_nats
from tests.cluster.test_joining import SMALL, fill
from tests.compat.release import SECOND, differences, unpack
from tests.history.traces import marked_word
from tests.support import call, event, only_run, tool_end, tool_start


def test_the_whole_history_wins_over_a_late_joiners_part(nats, stream, start_hub, tmp_path):
    flags = ["--nats", nats.url, "--nats-stream", stream, *SMALL]
    release = unpack(tmp_path / "release", SECOND)
    word = marked_word(random.Random(3))
    with contextlib.chdir(release), contextlib.ExitStack() as stack:

        def released(name):
            hub = Hub(*flags, data=tmp_path / name, env={"PYTHONPATH": str(release)})
            return healthy(stack.enter_context(hub))

        whole = released("whole")
        whole.send([event("run_end", f"r{n}") for n in range(50)], "early")
        whole.send([tool_start()], "live")
        fill(whole, nats, stream)
        late = released("late")
        assert "node" not in health(late)
        assert late.get("/api/runs", source="early")["runs"] == []
        whole.send([event("turn_start", userPrompt=word), event("run_end")], "doomed")
        early = whole.get("/api/runs", source="early", limit=100)["runs"]
        whole.kill()

    # With nothing but NATS, a node has what the release kept there, and says so.
    empty = healthy(start_hub(*flags))
    assert health(empty)["historySinceMs"]
    assert only_run(empty, source="live")["calls"][0]["toolName"] == "search"
    empty.stop()

    # The node with less starts first, erases what the release deleted, and stores its snapshot.
    snapshots = f"OBJ_{stream}-checkpoint"
    before = nats.stream(snapshots)["state"]["last_seq"]
    hubs = [healthy(start_hub(*flags, data=tmp_path / "late", env={}))]
    until(lambda: nats.stream(snapshots)["state"]["first_seq"] > before)
    until(lambda: not (tmp_path / "late" / "erase-through").exists())
    hubs.append(start_hub(*flags, data=tmp_path / "whole"))
    until(lambda: "from its snapshot" in hubs[0].log)
    settled(hubs)
    hubs.pop().stop()
    (hub,) = hubs
    assert "historySinceMs" not in health(healthy(hub))
    assert list(differences(early, hub.get("/api/runs", source="early", limit=100)["runs"])) == []
    assert len(early) == 50
    hub.send([tool_end(result="done")], "live")
    assert only_run(hub, source="live")["calls"][0]["result"] == "done"

    # Its stream forbids purges, and loses a deleted run all the same.
    assert nats.stream(stream)["config"]["deny_purge"]
    assert call(hub, "DELETE", "/api/runs?source=doomed").json()["deleted"] == 1
    until(lambda: stored_in_nats(nats, stream, [word], tmp_path / "stored") == set())
