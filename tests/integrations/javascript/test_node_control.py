"""Commands from a real hub to the Node module, alone and under the Vercel AI SDK."""

import json
import queue
from contextlib import contextmanager

import pytest

from tests.ingest.dialects.runtimes import live, runs, tools
from tests.integrations.javascript.node import AI_PRELUDE, finish, proxy, scripted_hub

ASKS = """
    const done = [];
    await hub.run({}, async (run) => {
      const pay = (to, timeoutMs) => run
        .tool(to, { to }, () => done.push(to), { needsApproval: true, timeoutMs })
        .catch((error) => error.message);
      report({ done, got: [
        await pay("Ada"), await pay("Bob"), await pay("Cy", 1),
        await run.ask("Which port?", { options: ["Leith", "Brest"] }),
        await run.approve("Sail?"), await run.approve("Unseen?", { timeoutMs: 1 }),
      ] });
    });
"""


@pytest.mark.parametrize("has_socket", [True, False])
def test_only_what_is_approved_happens(node, hub, source, operator, has_socket):
    with (
        proxy(hub, lambda body, forward: forward()) as no_sockets,
        node.start(ASKS, url=hub.url if has_socket else no_sockets, control=True) as process,
    ):
        assert operator.answers("Approve Ada?", "approve")["tools"][0]["args"] == {"to": "Ada"}
        operator.answers("Approve Bob?", "deny", text="Not Bob")
        asked = operator.answers("Which port?", "answer", text="Brest")
        assert asked["waits"][0]["options"] == ["Leith", "Brest"]
        operator.answers("Sail?", "approve")
        said = finish(process)
    denials = ["Denied: Not Bob", "Denied: nobody approved this call"]
    assert (said["done"], said["got"]) == (["Ada"], [1, *denials, "Brest", True, False])
    (run,) = runs(hub, source=source)
    assert [bool(call.get("denied")) for call in run["calls"]] == [False, True, True]
    endings = ["approved", "denied", "timed out", "answered", "approved", "timed out"]
    assert [wait["resolution"] for wait in run["waits"]] == endings


def test_without_control_nothing_is_offered_or_approved(node, hub, source):
    said = node.run(ASKS)
    assert (said["done"], said["got"][3:]) == ([], [None, False, False])
    assert "HUB_CONTROL" in said["warnings"][0]
    (run,) = runs(hub, source=source)
    assert "cancel" not in str(hub.get(f"/api/runs/{run['id']}/events"))


def test_an_absent_hub_denies_and_holds_up_nothing_else(node):
    script = """
        await hub.run({}, async (run) => {
          const result = await run.tool("t", {}, () => 7);
          report({ got: [result, await run.approve("?", { timeoutMs: 50 })] });
        });
    """
    assert node.run(script, url="http://[", control=True, exitTimeoutMs=0)["got"] == [7, False]


def test_a_call_is_cancelled_or_abandoned_and_the_run_goes_on(node, hub, source, operator):
    script = """
        await hub.run({}, async (run) => {
          const stops = (signal) => once(process.stdin.resume(), "end", { signal });
          for (const [name, work] of [["stops", stops], ["deaf", released]]) {
            await run.tool(name, {}, work, { toolCallId: name }).catch(() => {});
          }
        });
    """
    with node.start(script, control=True) as process:
        for name in ("stops", "deaf"):
            run = operator.sees(lambda run, name=name: run["toolNames"] == [name])
            command = operator.commands(run, "cancel_call", toolCallId=name)
            reason = "abandoned" if name == "deaf" else None
            assert (command["state"], command.get("reason")) == ("applied", reason)
        finish(process)
    (run,) = runs(hub, source=source)
    assert (run["status"], tools(run)) == ("completed", [("stops", "error"), ("deaf", "error")])
    assert ["abandoned" in call["error"] for call in run["calls"]] == [False, True]


@contextmanager
def repeating_hub():
    """Sends each command twice, as a hub does across a reconnection. Gives the events it got."""
    got = queue.Queue()

    def talk(socket):
        for message in socket:
            batch = json.loads(message)
            for event in batch["events"]:
                got.put(event)
                if event["type"] == "wait_start":
                    ids = {"runId": event["meta"]["runId"], "waitId": event["payload"]["waitId"]}
                    for id, action in (
                        ("a", "dance"),
                        ("b", "answer"),
                        ("c", "deny"),
                        ("d", "approve"),
                    ):
                        frame = {"type": "command", "id": id, "action": action, **ids}
                        for _ in range(2):
                            # In fragments, and long enough for each form of a frame's length.
                            socket.send([json.dumps(frame), " " * 200, " " * 70_000])
            socket.send(json.dumps({"type": "ack", "seq": batch["seq"]}))

    with scripted_hub(talk) as url:
        yield url, got.queue


def test_each_command_is_settled_once_and_the_first_answer_wins(node):
    script = 'await hub.run({}, async (run) => report({ yes: await run.approve("Sail?") }));'
    with repeating_hub() as (url, events):
        assert node.run(script, url=url, control=True)["yes"] is False
    results = [event["payload"] for event in events if event["type"] == "command_result"]
    assert [(result["commandId"], result["status"]) for result in results] == [
        ("a", "refused"),
        ("b", "refused"),
        ("c", "applied"),
        ("d", "refused"),
    ]


@pytest.mark.parametrize("version", ["6", "7"])
def test_the_ai_sdk_is_denied_relieved_of_a_hang_paused_and_stopped(
    node, hub, source, operator, version
):
    script = (
        AI_PRELUDE.replace("VERSION", version)
        + """
        const done = [], calls = (tool) => ({ ...CALLS_TIDES, tool });
        const tools = {
          pay: { ...tides(() => done.push("pay")), needsApproval: true },
          hang: tides(released),
          last: tides(() => done.push("last")),
        };
        const model = await scripted([calls("pay"), calls("hang"), calls("hang"), calls("last")]);
        const settings = { model, tools, prompt: "?", stopWhen: ai.stepCountIs(9) };
        const error = await generateText({ ...settings, livehub: { approveInHub: true } })
          .catch((error) => error.name);
        report({ done, error, told: requests.map(({ messages }) => messages.at(-1).content) });
    """
    )

    def hangs(call_id):
        return lambda run: [tool["toolCallId"] for tool in run["tools"]] == [call_id]

    with node.start(script, control=True) as process:
        operator.answers("Approve pay?", "deny", text="Too dear")
        run = operator.sees(hangs("c2"))
        operator.commands(run, "pause")
        operator.commands(run, "cancel_call", toolCallId="c2")
        assert operator.sees(lambda run: run["status"] == "waiting")["llm"] == []
        operator.commands(run, "resume")
        operator.sees(hangs("c3"))
        operator.commands(run, "cancel")
        hub.wait_for(lambda: live(hub, source=source) == [])
        said = finish(process)
    assert (said["done"], said["error"]) == ([], "AbortError")
    _, denied, cancelled = said["told"]
    assert ("Too dear" in denied, "An operator cancelled this call" in cancelled) == (True, True)
    assert [run["status"] for run in runs(hub, source=source)] == ["cancelled"]
