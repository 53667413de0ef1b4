"""Deleted means gone: from every file and every feed, and with no damage to any other run."""

import contextlib
import json
import random
import sqlite3

import pytest

from hub.history import search_rows
from hub.history.erase import page_gaps, search_merge
from hub.history.schema import FILE, SCHEMA
from hub.storage import empty_journal
from tests.history.traces import found_in, marked_word, wait_until_erased
from tests.support import (
    PATIENCE,
    call,
    event,
    only_run,
    receive,
    socket,
    tool_end,
    tool_start,
)


class Scene:
    """Random families of runs. Every text is a marked word, and some are sent to several runs."""

    def __init__(self, hub, seed):
        self.hub, self.dice = hub, random.Random(seed)
        self.words, self.parents, self.users, self.live = {}, {}, {}, set()
        self.shared = [marked_word(self.dice) for _ in range(12)]
        self.customers = [marked_word(self.dice) for _ in range(6)]
        self.gone = set()

    def add_runs(self, count):
        scripts = [self._script() for _ in range(count)]
        # Interleaved, so that runs share pages, rows of the log and segments of the index.
        while scripts := [script for script in scripts if script]:
            batch = [script.pop(0) for script in scripts for _ in script[:3]]
            self.hub.send([*batch, *self._refused(batch[0]["meta"]["runId"])])
            self.hub.get("/api/runs", limit=1)

    def _refused(self, run):
        self.words[run].add(word := marked_word(self.dice))
        return [event("tool_start", run, args=word)]

    def _script(self):
        dice, run = self.dice, marked_word(self.dice)
        parent = dice.choice([None, None, *self._ended()[-2:]])
        user = self.users[run] = self.users[parent] if parent else dice.choice(self.customers)
        self.parents[run], self.words[run] = parent, {run, user}

        def text(word=None):
            self.words[run].add(word := word or marked_word(dice))
            return f"{word} and so on " * dice.choice([1, 1, 8, 40, 400])

        self.words[run].add(session := marked_word(dice))
        meta = {"sessionId": session, "labels": {"userId": user}, "parentRunId": parent}
        said = [{"role": "user", "content": text(word)} for word in dice.sample(self.shared, 2)]
        script = [
            event("run_start", run, meta, name=text()[:21]),
            event("turn_start", run, userPrompt=text()),
            event("llm_start", run, input={"system": text(), "messages": said}),
            event("token", run, content=text()),
            event("llm_end", run),
            tool_start(run=run, args={"query": text()}),
            tool_end(run=run, result=text()),
        ]
        if parent is None and dice.random() < 0.15:
            self.live.add(run)
            return script
        failure = dice.random() < 0.4
        return [
            *script,
            event("error.fatal", run, error=text()) if failure else event("run_end", run),
        ]

    def _ended(self):
        return [run for run in self.parents if run not in self.live]

    def delete_some(self):
        if self.dice.random() < 0.5:
            chosen = {self.dice.choice(self._ended())}
            path = f"/api/runs/{only_run(self.hub, runId=min(chosen))['id']}"
            assert call(self.hub, "DELETE", path).status_code == 204
            for run, parent in self.parents.items():
                chosen |= {run} if parent in chosen else set()
        else:
            user = self.users[self.dice.choice(self._ended())]
            theirs = {run for run in self.parents if self.users[run] == user}
            chosen = theirs - self.live
            answer = call(self.hub, "DELETE", "/api/runs", params={"label": f"userId:{user}"})
            assert answer.json() == {"deleted": len(chosen), "skipped": len(theirs & self.live)}
        for run in chosen:
            del self.parents[run]
            self.gone |= self.words.pop(run)
        self.gone -= self.kept_words()

    def kept_words(self):
        return set().union(*self.words.values())

    def read_ended(self):
        read = {}
        for run in self.hub.get("/api/runs", status="completed,failed", limit=200)["runs"]:
            path = f"/api/runs/{run['id']}"
            detail = self.hub.get(path) | {"children": None}
            read[run["runId"]] = detail, self.hub.get(f"{path}/events", withInput="true")
        return read


def replayed_alerts(hub, cursor):
    frames = []
    with socket(hub, f"/ws/alerts?after={cursor}") as ws:
        while not frames or frames[-1]["type"] != "heartbeat":
            frames.append(json.loads(ws.recv(PATIENCE)))
    return frames[:-1]


def first_cursor(hub):
    with socket(hub, "/ws/alerts") as ws:
        return receive(ws, "heartbeat")["cursor"]


@pytest.mark.process
@pytest.mark.parametrize("seed", [1, 2])
def test_what_is_deleted_is_nowhere_and_the_rest_is_as_it_was(hub, seed, tmp_path):
    scene, cursor = Scene(hub, seed), first_cursor(hub)
    for crashes in (False, True, False):
        scene.add_runs(20)
        before = scene.read_ended()
        scene.delete_some()
        scene.delete_some()
        if crashes:
            hub.kill()
        assert found_in(hub.data, scene.gone) == set()
        if crashes:
            hub.start()
        assert scene.read_ended() == {run: before[run] for run in before if run in scene.parents}
        frames = replayed_alerts(hub, cursor)
        assert {frame["type"] for frame in frames} == {"alert"}
        served = json.dumps([frames, hub.get("/api/alerts"), hub.get("/api/sources")])
        assert [word for word in scene.gone if word in served] == []
    (tmp_path / FILE).write_bytes(call(hub, "GET", "/api/backup").content)
    assert len(scene.gone) > 50
    assert found_in(tmp_path, scene.gone) == set()
    assert len(found_in(tmp_path, scene.kept_words())) > 0.8 * len(scene.kept_words())
    with contextlib.closing(sqlite3.connect(tmp_path / FILE)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        db.execute("INSERT INTO search (search) VALUES ('integrity-check')")


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(SCHEMA.open(tmp_path / FILE, 65_536)) as db:
        db.execute("PRAGMA synchronous = OFF")
        yield db


def test_copies_that_secure_delete_misses_are_zeroed(db, tmp_path):
    dice = random.Random(1)
    words = [marked_word(dice) for _ in range(3000)]
    db.execute("BEGIN")
    for at in range(9000):
        n = max(0, at // 3 - dice.randrange(30))
        db.execute("REPLACE INTO commands VALUES (?, 0, ?)", (n, words[n] * dice.randint(2, 50)))
    db.execute("DELETE FROM commands WHERE n % 3 = 0")
    db.execute("COMMIT")
    kept = db.execute("SELECT * FROM commands").fetchall()
    assert empty_journal(db)
    assert found_in(tmp_path, words[::3])
    with (tmp_path / FILE).open("r+b", buffering=0) as file:
        page_gaps.zero(db, file, page_gaps.pointer_maps(db))
    assert found_in(tmp_path, words[::3]) == set()
    assert db.execute("SELECT * FROM commands").fetchall() == kept
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_index_can_be_merged_any_number_of_times_while_it_is_written(db, tmp_path, monkeypatch):
    monkeypatch.setattr(search_merge, "_PAGES_A_STEP", 1)
    dice, texts, gone = random.Random(1), {}, []

    def add(count):
        n = max(texts, default=0) + 1
        texts[n] = [marked_word(dice) for _ in range(count)]
        search_rows.store(db, [search_rows.SearchRow(n, " ".join(texts[n]), [])])

    for _ in range(20):
        add(100)
    for _ in range(30):
        add(100)
        n = dice.choice(list(texts)[:-1])
        search_rows.delete(db, [n])
        gone += texts.pop(n)
        search_merge.begin(db, tmp_path / FILE)
        while not search_merge.step(db):
            if dice.random() < 0.2:
                add(1)
    blocks = b"".join(block for (block,) in db.execute("SELECT block FROM search_data"))
    assert [word for word in gone if word[-12:].encode() in blocks] == []
    assert db.execute("SELECT length(block) FROM search_data WHERE id = 10").fetchone() < (100,)
    db.execute("INSERT INTO search (search) VALUES ('integrity-check')")
    for n, words in texts.items():
        assert db.execute("SELECT rowid FROM search(?)", (words[0],)).fetchall() == [(n,)]


def test_a_run_that_expires_is_erased_too(start_hub):
    hub, word = start_hub("--retain", "1s"), marked_word(random.Random(1))
    hub.send([event("turn_start", userPrompt=word)])
    assert hub.get("/api/runs")["runs"] and found_in(hub.data, [word])
    hub.send([event("run_end")])
    wait_until_erased(hub, word)


@pytest.mark.parametrize(
    "query",
    [
        "",
        "tz=UTC",
        "since=0",
        "dryRun=true",
        "agent=",
        "agent=a&label=",
        "agent=a&q=%20",
        "status=completed,failed,cancelled,interrupted,lost",
        "agent=a&limit=1",
        "agent=a&agent=b",
    ],
)
def test_a_deletion_that_might_choose_too_much_is_refused(shared_hub, query):
    shared_hub.send([event("run_end", meta={"agent": "a"})])
    assert call(shared_hub, "DELETE", f"/api/runs?{query}").status_code == 400
    assert only_run(shared_hub, agent="a")


def test_a_live_descendant_is_never_deleted(shared_hub):
    hub = shared_hub
    hub.send([event("run_end", "parent"), tool_start(run="child", meta={"parentRunId": "parent"})])
    refusal = call(hub, "DELETE", f"/api/runs/{only_run(hub, runId='parent')['id']}")
    assert refusal.status_code == 409
    assert only_run(hub, runId="child")["id"] in refusal.json()["error"]
    assert call(hub, "DELETE", "/api/runs?runId=parent").json() == {"deleted": 1, "skipped": 1}
    assert only_run(hub, runId="child")["status"] == "running"


def test_a_format_that_is_not_known_is_left_alone(db, tmp_path):
    db.execute("UPDATE search_config SET v = 9 WHERE k = 'version'")
    with pytest.raises(sqlite3.NotSupportedError):
        search_merge.step(db)
    (tmp_path / "later").write_bytes(b"SQLite format 4".ljust(4096, b"\0"))
    with (tmp_path / "later").open("r+b", 0) as file, pytest.raises(sqlite3.NotSupportedError):
        page_gaps.zero(db, file, [0])


def test_a_long_text_is_kept_compressed_and_leaves_the_index_whole(db, tmp_path):
    words = [marked_word(random.Random(n)) for n in range(3)]
    long = ["ebb écueil 潮 " * 9000 + word for word in words]
    search_rows.store(db, [search_rows.SearchRow(n, long[n], [n]) for n in (0, 1)])
    (size,) = db.execute("SELECT sum(length(text)) FROM search_rows").fetchone()
    assert size < len(long[0]) / 10
    search_rows.store(db, [search_rows.SearchRow(1, long[2], [2])])
    search_rows.delete(db, [0, 7])
    search_merge.begin(db, tmp_path / FILE)
    while not search_merge.step(db):
        pass
    assert empty_journal(db)
    assert found_in(tmp_path, words) == {words[2]}
    assert db.execute("SELECT rowid FROM search('écueil')").fetchall() == [(1,)]
