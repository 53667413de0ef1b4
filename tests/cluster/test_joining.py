"""Hubs that the stream has left behind, and folders that belong elsewhere."""

import contextlib
import os
import random
import shutil
import signal
import sqlite3

import pytest

from hub.testing import Hub
from tests.cluster.servers import Nats, health, healthy, healthy_hubs, until, whole_state
from tests.history.traces import marked_word, wait_until_erased
from tests.outputs.notify.receiver import failure
from tests.support import call, event, free_ports, only_run, receive, socket, tool_end, tool_start

SMALL = ["--nats-max-size", "1MB", "--max-frame", "60KB"]


def fill(hub, nats, stream):
    """Send until the stream has dropped all that it holds now, and more than a socket buffers."""
    last = nats.stream(stream)["state"]["last_seq"]
    while nats.stream(stream)["state"]["first_seq"] <= last + 10:
        hub.send([event("filler", "filler", text="ab " * 15_000)], "filler")
    assert nats.stream(stream)["state"]["bytes"] <= 1_000_000


def test_late_and_returning_nodes_have_the_whole_history(nats, stream, start_hub, tmp_path, caplog):
    flags = ["--nats", nats.url, "--nats-stream", stream, "--copies", "3", *SMALL]
    first = healthy(start_hub(*flags))
    returning = healthy(start_hub(*flags))
    word = marked_word(random.Random(2))
    first.send([event("turn_start", userPrompt=word), event("run_end")], "deleted")
    first.send([tool_start()], "ends-unseen")
    first.send([event("llm_start"), event("token", content="Hi"), tool_start()], "long")
    with socket(first, "/ws/alerts") as alerts:
        cursor = receive(alerts, "heartbeat")["cursor"]
    assert len(returning.get("/api/runs")["runs"]) == 3
    returning.stop()
    first.send([event("run_end")], "ends-unseen")
    first.send([failure("unseen")], "fails-unseen")
    first.send([event("run_end", f"r{n}") for n in range(50)], "many")
    assert call(first, "DELETE", "/api/runs?source=deleted").json()["deleted"] == 1
    fill(first, nats, stream)

    def runs(hub):
        return sorted(run["id"] for run in hub.get("/api/runs", limit=100)["runs"])

    expected = runs(first)
    assert len(expected) == 54
    returning.start()
    # However early it is asked, it gives all or has a holder answer.
    assert runs(returning) == expected
    late = [healthy(start_hub(*flags)), healthy(returning)]
    first.send([tool_end(result="done")], "long")
    for hub in late:
        assert whole_state(hub, tmp_path / "copy") == whole_state(first, tmp_path / "copy")
    calls = only_run(first, source="long")["calls"]
    first.stop()
    for hub, other in (late, late[::-1]):
        assert health(hub)["node"] in hub.get("/api/projects")["projects"][0]["nodes"]
        assert "historySinceMs" not in health(hub)
        assert runs(hub) == expected
        assert only_run(hub, source="long")["calls"] == calls
        assert hub.get("/api/alerts")["alerts"] == other.get("/api/alerts")["alerts"]
        with socket(hub, f"/ws/alerts?after={cursor}") as alerts:
            assert receive(alerts, "alert", "gap")["type"] == "alert"
        wait_until_erased(hub, word)
    # Starting from a snapshot is no fault.
    assert "acknowledged: the stream has dropped" not in caplog.text


def test_a_running_hub_that_was_left_behind_rejoins_by_itself(nats_program, tmp_path):
    # The server soon hangs up on a client that has stopped reading.
    config = 'ping_interval: "200ms", ping_max: 5'
    with (
        Nats(nats_program, tmp_path, config) as nats,
        healthy_hubs(2, "--nats", nats.url, *SMALL) as hubs,
    ):
        hubs.sort(key=lambda hub: not health(hub).get("leaseHolder"))
        active, frozen = hubs
        os.kill(pid := frozen.pid, signal.SIGSTOP)
        try:
            until(lambda: nats.connections() == 2)
            healthy(active).send([tool_start()])
            fill(active, nats, "livehub")
        finally:
            os.kill(pid, signal.SIGCONT)
        until(lambda: "from its snapshot" in frozen.log)
        assert healthy(frozen).pid == pid
        assert frozen.send([tool_end()])["accepted"] == 1
        assert only_run(active, source="test")["calls"][0]["outcome"] == "ok"
        assert "Traceback" not in frozen.log, frozen.log


def refusal(*flags, data):
    with Hub(*flags, data=data) as hub:
        # On a busy machine it may have begun to serve before NATS had answered.
        until(lambda: "livehub: " in hub.log)
        raise RuntimeError(hub.log)


def test_a_folder_with_older_history_is_not_replaced_by_less(nats, stream, start_hub):
    flags = ["--nats", nats.url, "--nats-stream", stream, *SMALL]
    whole, late = (healthy(start_hub(*flags)) for _ in range(2))
    whole.stop()
    late.stop()
    # As a node that joined late under the second release.
    with contextlib.closing(sqlite3.connect(late.data / "history.db")) as db, db:
        db.execute("UPDATE progress SET since_ms = strftime('%s') * 1000")
    late.start()
    fill(healthy(late), nats, stream)
    with pytest.raises(RuntimeError, match="has older history than the rest"):
        refusal(*flags, data=whole.data)


@pytest.mark.process
def test_a_folder_is_only_used_with_its_own_log(nats, stream, start_hub, tmp_path):
    flags = ["--nats", nats.url, "--nats-stream", stream]
    member = healthy(start_hub(*flags))
    member.send([tool_start()])
    (tmp_path / "restored").mkdir()
    (tmp_path / "restored/history.db").write_bytes(call(member, "GET", "/api/backup").content)
    member.stop()

    with pytest.raises(RuntimeError, match="belongs to a cluster"):
        refusal(data=member.data)
    with pytest.raises(RuntimeError, match="a cluster cannot take over"):
        refusal(*flags, data=tmp_path / "restored")
    single = start_hub(data=tmp_path / "restored")
    assert only_run(single)["status"] == "running"
    single.stop()
    with pytest.raises(RuntimeError, match="a cluster cannot take over"):
        refusal(*flags, data=single.data)

    # As if the stream had been replaced.
    shutil.copytree(member.data, other := tmp_path / "other")
    with contextlib.closing(sqlite3.connect(other / "history.db")) as db, db:
        db.execute("UPDATE progress SET log_id = '0badf00d'")
    with pytest.raises(RuntimeError, match="belongs to another log") as refused:
        refusal(*flags, data=other)
    assert "Traceback" not in str(refused.value)


@pytest.mark.process
def test_a_missing_stream_is_not_replaced_while_a_node_follows_it(own_nats, start_hub):
    old = healthy(start_hub("--nats", own_nats.url))
    with socket(old, "/ws/live"):
        own_nats.stop()
        shutil.rmtree(own_nats.folder / "jetstream")
        own_nats.start()
        until(lambda: "has no stream" in health(old).get("error", ""))
        assert own_nats.stream() is None
        until(lambda: "has no stream" in str(call(old, "GET", "/api/projects").json()))
        new = start_hub("--nats", own_nats.url)
        # An empty project, with none of its blocks, must not pass for the one that was lost.
        refused = call(new, "GET", "/api/runs")
        assert refused.status_code == 503
        assert "has no stream" in refused.text
        assert own_nats.stream() is None

        os.kill(old.pid, signal.SIGSTOP)
        try:
            until(lambda: call(new, "GET", "/api/runs").is_success)
        finally:
            os.kill(old.pid, signal.SIGCONT)
        until(lambda: "belongs to another log" in old.log)
    assert not health(old)
    assert "Traceback" not in old.log, old.log


@pytest.mark.process
def test_a_stream_that_went_back_and_took_another_course_is_refused(own_nats, start_hub, tmp_path):
    ahead = healthy(start_hub("--nats", own_nats.url, "--port", *free_ports(1)))
    ahead.stop()
    own_nats.stop()
    shutil.copytree(own_nats.folder / "jetstream", tmp_path / "snapshot")
    own_nats.start()
    ahead.start()
    healthy(ahead).send([tool_start()])
    ahead.stop()
    reached = own_nats.stream()["state"]["last_seq"]
    own_nats.stop()
    shutil.rmtree(own_nats.folder / "jetstream")
    shutil.copytree(tmp_path / "snapshot", own_nats.folder / "jetstream")
    own_nats.start()

    other = healthy(start_hub("--nats", own_nats.url))
    while own_nats.stream()["state"]["last_seq"] <= reached:
        other.send([event("filler")])
    with pytest.raises(RuntimeError, match="does not continue from where"):
        refusal("--nats", own_nats.url, data=ahead.data)
