"""The Node module stays under control across dropped links and ids that are used again."""

import pytest

from hub.testing import Hub
from tests.integrations.javascript.node import eventually, finish
from tests.support import call


@pytest.fixture(scope="module")
def hub():
    with Hub("--idle-after", "200ms", "--lost-after", "300ms") as started:
        yield started


def test_a_run_comes_back_with_its_process_and_is_released_by_end(hub, link, node, operator):
    script = """
        await hub.run({}, (run) => run.tool("hang", {}, (signal) => {
          const alive = setInterval(() => {}, 1000);
          return once(signal, "abort").then(() => clearInterval(alive));
        }));
        report({ released: true });
    """
    with node.start(script, url=link.url, control=True) as process:
        run = operator.sees(lambda run: run["tools"])
        link.cut()
        eventually(lambda: hub.get(f"/api/runs/{run['id']}")["status"] == "lost")
        link.mend()
        assert operator.sees(lambda run: run["tools"])["id"] == run["id"]
        operator.commands(run, "end")
        assert finish(process)["released"]


def test_a_late_cancel_call_spares_the_next_call_of_its_id(hub, link, node, operator):
    script = """
        await hub.run({}, async (run) => {
          await run.tool("first", {}, () => once(process.stdin, "data"), { toolCallId: "c" });
          const second = async (signal) => {
            console.log("second");
            await released();
            return signal.aborted;
          };
          report({ aborted: await run.tool("second", {}, second, { toolCallId: "c" }) });
        });
    """
    with node.start(script, url=link.url, control=True) as process:
        run = operator.sees(lambda run: run["tools"])
        link.downstream.clear()
        body = {"action": "cancel_call", "toolCallId": "c"}
        id = call(hub, "POST", f"/api/runs/{run['id']}/commands", json=body).json()["id"]
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"second\n"
        link.downstream.set()
        eventually(lambda: hub.get(f"/api/commands/{id}")["state"] == "refused")
        assert finish(process)["aborted"] is False


def test_it_promises_heartbeats_only_while_it_waits(node):
    script = """
        await hub.run({}, async (run) => {
          const [send, sent] = [run.send.bind(run), []];
          run.send = (type, payload) => (sent.push([type, payload]), send(type, payload));
          await run.tool("pay", {}, Date, { needsApproval: true, timeoutMs: 1 }).catch(() => {});
          await hub.flush(60_000);
          report({ sent });
        });
    """
    reported = node.run(script, control=True)
    beats = [payload["everyMs"] for type, payload in reported["sent"] if type == "run_heartbeat"]
    assert (beats, reported["warnings"]) == ([5000, None], [])
    assert dict(reported["sent"])["tool_start"]["guarded"]
