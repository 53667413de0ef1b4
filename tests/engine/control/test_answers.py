"""The hub never offers what it cannot deliver, and an answer lands only on what was shown."""

import itertools
import random

import pytest

from hub.engine import records
from hub.engine.engine import Engine
from hub.project.pipeline.sockets import Sockets
from hub.wire.commands import CUT_CALL, PROCESS_GONE, NewCommand
from tests.engine.bench import HOUR, MINUTE, SECOND, Bench
from tests.support import event, tool_end, tool_start

GRACE = 30 * SECOND
CONTROL = event("run_start", controls=["answer", "cancel"])
APPROVAL = event("wait_start", waitId="w", toolCallId="c1", ask="approval")


def held(args=None):
    return tool_start("c1", "deploy", args=args, pending=True)


class Scene(Bench):
    """A bench whose sockets are counted as the hub counts them."""

    def __init__(self):
        super().__init__(lost_after=GRACE)
        self.leave()
        self.sockets = Sockets("node", self.apply)
        self.processes = []

    def start(self):
        self.processes.append(process := Process(self, f"epoch{len(self.processes)}"))
        process.connect()
        return process

    def crash(self, down_for):
        self.restart(down_for)
        self.sockets = Sockets("node", self.apply)
        for process in self.processes:
            process.counted_as = None

    def command(self, action, wait_id="w", run="r1", by="ana", **fields):
        """The command, or why it was refused."""
        new = NewCommand(action, wait_id=wait_id, **fields)
        receipt = self.apply(records.SendCommand(self.run(run)["id"], new, by))
        return receipt.command or receipt.refusals[0][1]

    def offered(self, run="r1"):
        return [wait["waitId"] for wait in self.run(run)["waits"] if wait["answerable"]]

    def frames(self):
        store = self.engine.context.commands
        return [store.frame_of(each) for each in store.pending_by_source.get("w1", {}).values()]

    def endings(self):
        return [(wait["resolution"], wait["resolvedBy"]) for wait in self.calls(kinds=["wait"])]


class Process:
    """One of the processes that share the source `w1`."""

    def __init__(self, scene, epoch):
        self.scene, self.epoch, self.counted_as = scene, epoch, None
        self.seqs = itertools.count(1)

    def connect(self):
        self.scene.sockets.open("w1")
        self.counted_as = ""

    def drop(self):
        self.scene.sockets.close("w1", self.counted_as, clean=False)
        self.counted_as = None

    def send(self, *events):
        if self.counted_as == "":
            self.scene.sockets.move("w1", "", self.epoch)
            self.counted_as = self.epoch
        self.scene.send(*events, epoch=self.epoch, seq=next(self.seqs))


def result(command, status="applied", run="r1"):
    return event("command_result", run, commandId=command.id, status=status)


@pytest.fixture
def scene():
    return Scene()


@pytest.fixture
def worker(scene):
    worker = scene.start()
    worker.send(CONTROL, held(), APPROVAL)
    return worker


@pytest.mark.parametrize("other", [None, "before", "after"])
def test_a_wait_closes_without_its_process_and_opens_only_for_that_one(scene, worker, other):
    if other == "before":
        scene.start().send()
    worker.drop()
    scene.advance(GRACE // 2)
    if other == "after":
        scene.start().send()
    answer = scene.command("approve")
    if other:
        scene.processes[1].send(result(answer, "refused"))
    scene.advance(GRACE // 2 - 1)
    assert (scene.offered(), scene.commands[answer.id].state) == (["w"], "pending")
    scene.advance(1)
    assert (scene.offered(), scene.status(), scene.frames()) == ([], "lost", [])
    assert scene.run()["waits"][0]["processGone"]
    assert scene.commands[answer.id].state == "expired"
    assert "process went away" in scene.commands[answer.id].reason
    assert ("source_lost", "firing") in scene.heard()
    assert scene.command("deny") == PROCESS_GONE
    cancel = scene.command("cancel")
    scene.start().send(result(cancel, "refused"))
    worker.connect()
    assert (scene.offered(), scene.status()) == ([], "lost")
    worker.send()
    assert (scene.offered(), scene.status(), scene.run()["endReason"]) == (["w"], "waiting", None)
    assert scene.command("deny").state == "pending"


def test_other_waits_outlive_their_process(scene, worker):
    worker.send(
        event("wait_start", waitId="own", answerable=False),
        event("wait_start", "r2", {"concurrent": True}),
    )
    worker.drop()
    scene.advance(HOUR)
    assert (scene.status(), scene.offered(), scene.status("r2")) == ("waiting", [], "waiting")


def test_a_socket_that_says_nothing_keeps_a_wait_open_until_an_answer_goes_unconfirmed(
    scene, worker
):
    scene.crash(down_for=HOUR)
    scene.advance(GRACE - 1)
    worker.connect()
    scene.advance(HOUR)
    answer = scene.command("approve")
    scene.advance(GRACE)
    assert (scene.commands[answer.id].state, scene.status()) == ("expired", "lost")
    worker.send(result(answer), event("wait_end", waitId="w"))
    assert (scene.commands[answer.id].state, scene.endings()) == ("applied", [("approved", "ana")])


@pytest.mark.parametrize("fails_over", [True, False])
def test_a_wait_outlasts_its_node_only_if_its_process_reaches_another(scene, worker, fails_over):
    scene.apply(records.NodeHeartbeat("node"))
    scene.apply(records.NodeHeartbeat("other"))
    if fails_over:
        scene.sockets = Sockets("other", scene.apply)
        worker.connect()
        worker.send()
    for _ in range(60):
        scene.apply(records.NodeHeartbeat("other"))
        scene.advance(SECOND)
    assert (scene.offered(), scene.status()) == ((["w"], "waiting") if fails_over else ([], "lost"))


def test_a_wait_closes_when_its_heartbeats_stop(scene):
    beat = event("run_heartbeat", everyMs=5000)
    scene.send(CONTROL, held(), APPROVAL, socket=False)
    for _ in range(20):
        scene.send(beat, socket=False)
        scene.advance(5 * SECOND)
    scene.suspend(HOUR)
    scene.advance(GRACE - 1)
    assert scene.offered() == ["w"]
    scene.advance(1)
    assert (scene.offered(), scene.status()) == ([], "lost")
    scene.send(beat, socket=False)
    assert (scene.offered(), scene.status()) == (["w"], "waiting")


def test_an_answer_expires_when_its_wait_stops_taking_answers(scene, worker):
    answer = scene.command("approve")
    worker.send(event("wait_start", waitId="w", answerable=False))
    assert (scene.commands[answer.id].state, scene.frames()) == ("expired", [])


@pytest.mark.parametrize("how", ["reused id", "new arguments", "new process"])
def test_an_answer_never_lands_on_what_was_not_shown(scene, worker, how):
    early = scene.command("approve")
    if how == "reused id":
        worker.send(tool_end("c1", denied=True), held("rm"), APPROVAL)
    elif how == "new arguments":
        worker.send(held("rm"))
    else:
        scene.start().send(held(), APPROVAL)
    assert (scene.commands[early.id].state, scene.frames()) == ("expired", [])
    assert "no open wait" in scene.command("approve")
    scene.command("deny", *scene.offered())
    assert [(frame.action, frame.wait_id) for frame in scene.frames()] == [("deny", "w")]


def nested(depth):
    return [nested(depth - 1)] if depth else "rm -r /"


@pytest.mark.parametrize(
    ("args", "is_cut"),
    [
        ({"script": "x " * 125_000}, False),
        ({"note": 'it said "… [cut: 9 bytes in all]" once'}, False),
        ({"script": "x " * 150_000}, True),
        (list(range(100_000)), True),
        (nested(70), True),
        ({"paths": ["a", "… [cut: 90000 items in all]"]}, True),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_cut_call_can_only_be_denied(scene, args, is_cut, order):
    scene.start().send(CONTROL, *[held(args), APPROVAL][::order])
    assert scene.run()["waits"][0]["approveRefusal"] == (CUT_CALL if is_cut else None)
    assert (scene.command("approve") == CUT_CALL) == is_cut
    assert not is_cut or scene.command("deny").state == "pending"


@pytest.mark.parametrize(
    ("wait", "action"),
    [
        ({"ask": "approval"}, "answer"),
        ({"ask": "question"}, "approve"),
        ({"answerable": False}, "deny"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused_but_an_older_log_replays_it(wait, action):
    for version in (2, records.ENTRY_VERSION):
        scene = Scene()
        scene.version = version
        scene.start().send(CONTROL, event("wait_start", waitId="w", **wait))
        scene.command(action, text="yes")
        assert list(scene.commands) == (["hub-c1"] if version == 2 else [])


@pytest.mark.parametrize(
    ("action", "ending", "expected"),
    [
        ("approve", {}, ("approved", "ana")),
        ("deny", {}, ("denied", "ana")),
        (None, {"resolution": "timed out"}, ("timed out", None)),
        (None, {"answer": "approved"}, ("answered elsewhere", None)),
        (None, {}, ("ended", None)),
    ],
)
def test_a_wait_and_its_alert_say_how_it_ended(scene, worker, action, ending, expected):
    scene.advance(MINUTE)
    confirmation = [result(scene.command(action))] if action else []
    worker.send(*confirmation, event("wait_end", waitId="w", **ending))
    alert = scene.announced[-1]
    assert scene.endings() == [(alert.resolution, alert.resolved_by)] == [expected]


@pytest.mark.parametrize(("status", "last"), [("applied", "approved"), ("refused", "timed out")])
def test_an_answer_counts_only_once_it_is_confirmed(scene, worker, status, last):
    answer = scene.command("approve")
    worker.send(event("wait_end", waitId="w", resolution="timed out"))
    assert scene.endings() == [("timed out", None)]
    worker.send(result(answer, status))
    assert scene.endings()[0][0] == last


def test_a_restored_hub_gives_no_command_an_id_again(scene, worker):
    backup = scene.engine.checkpoint()
    before = scene.command("approve")
    scene.engine = Engine(backup)
    scene.advance(1)
    assert scene.command("cancel").id != before.id


class Agent(Process):
    """Asks in a run of its own, always under the same ids, and obeys as the Python client does."""

    def __init__(self, scene, epoch):
        super().__init__(scene, epoch)
        self.seen, self.asked, self.is_asking, self.is_dead = set(), 0, False, False
        # Since when the hub has had reason to think it away.
        self.away_since = None

    def ask(self):
        self.asked += 1
        meta = {"concurrent": True}
        self.send(
            event("run_start", self.epoch, meta, controls=["answer"]),
            event("turn_start", self.epoch, meta),
            event("wait_end", self.epoch, meta, waitId="w", resolution="timed out"),
            event("wait_start", self.epoch, meta, waitId="w", reason=str(self.asked)),
        )
        self.is_asking = True

    def obey(self, meant_for, obeyed):
        for frame in self.scene.frames():
            if frame.id in self.seen:
                continue
            self.seen.add(frame.id)
            if frame.run_id != self.epoch:
                self.send(result(frame, "refused", frame.run_id))
                continue
            assert (self.is_asking, frame.wait_id) == (True, "w")
            assert meant_for[frame.id] == str(self.asked)
            self.is_asking = False
            obeyed.add(frame.id)
            self.send(result(frame, run=self.epoch), event("wait_end", self.epoch, waitId="w"))


@pytest.mark.parametrize("seed", range(60))
def test_every_answer_reaches_its_agent_or_visibly_expires(seed):
    rng, scene = random.Random(seed), Scene()
    agents, shown, meant_for, obeyed = scene.processes, [], {}, set()

    def connect(agent):
        agent.connect()
        agent.send()
        agent.away_since = None

    for _ in range(150):
        roll, agent = rng.random(), rng.choice(agents or [None])
        if agent is None or roll < 0.05:
            agents.append(agent := Agent(scene, f"run{len(agents)}"))
            connect(agent)
            agent.ask()
        elif roll < 0.35 and shown:
            # People answer what they saw a while ago.
            run, wait = rng.choice(shown[-8:])
            command = scene.command(rng.choice(["approve", "deny"]), wait["waitId"], run)
            if not isinstance(command, str):
                meant_for[command.id] = wait["reason"]
        elif roll < 0.55:
            scene.advance(rng.choice([SECOND, GRACE // 2, GRACE - 1, GRACE]))
        elif roll < 0.58:
            scene.crash(down_for=rng.choice([0, 5 * MINUTE]))
            for each in agents:
                each.away_since = scene.now
        elif agent.counted_as is None:
            if not agent.is_dead:
                connect(agent)
        elif roll < 0.68:
            agent.drop()
            agent.away_since, agent.is_dead = scene.now, rng.random() < 0.4
        elif roll < 0.8:
            agent.ask()
        else:
            agent.obey(meant_for, obeyed)
        for agent in agents:
            run = scene.run(agent.epoch)
            shown += [(agent.epoch, wait) for wait in run["waits"] if wait["answerable"]]
            if agent.is_asking and agent.away_since is None:
                assert (run["status"], len(scene.offered(agent.epoch))) == ("waiting", 1)
            elif agent.is_asking and scene.now - agent.away_since >= GRACE:
                assert (run["status"], scene.offered(agent.epoch)) == ("lost", [])
    for agent in agents:
        if agent.counted_as is not None:
            agent.obey(meant_for, obeyed)
    scene.advance(GRACE)
    assert meant_for
    for id in meant_for:
        command = scene.commands[id]
        assert command.state == ("applied" if id in obeyed else "expired")
        assert id in obeyed or command.reason
