"""From Node, what was approved is what runs, and no guarded call runs without a yes."""

import asyncio
import json
import random

import pytest

from tests.integrations.javascript.node import AI_PRELUDE, finish
from tests.integrations.person import Person
from tests.support import call

SENT = {"force": [True, False, "true", 0], "env": ["staging", "staging", " Production ", 7]}
SCRIPT = """
    const ran = [], seen = [], turns = TURNS;
    const model = {
      specificationVersion: "v3", provider: "scripted", modelId: "scripted", supportedUrls: {},
      doGenerate: async () => ({
        content: turns.shift() ?? [{ type: "text", text: "done" }],
        finishReason: { unified: "tool-calls" },
        usage: { inputTokens: { total: 1 }, outputTokens: { total: 1 } },
        warnings: [],
      }),
    };
    let keys = 0;
    console.warn = () => {};
    const push = ai.tool({
      inputSchema: z.object({
        force: z.coerce.boolean().default(false),
        env: z.string().trim().toLowerCase().default("production"),
        key: z.number().default(() => keys++),
      }),
      needsApproval: async (input) => {
        seen.push(input);
        if (input.force) throw new Error("a slip");
        return input.env === "production";
      },
      execute: (input) => ran.push(input),
    });
    const settings = { model, tools: { push }, prompt: "?", stopWhen: ai.stepCountIs(20) };
    await generateText({ ...settings, livehub: { approveInHub: true } });
    report({ ran, seen });
"""


def random_call(chance, turn):
    args = {name: chance.choice(values) for name, values in SENT.items() if chance.random() < 0.7}
    text = json.dumps(args)
    return {
        "type": "tool-call",
        "toolCallId": chance.choice([f"a{turn}", f"a{turn}", f"b{turn}", "again", ""]),
        "toolName": "push",
        "input": text if chance.random() < 0.9 else text[:-1],
    }


@pytest.mark.parametrize("version", ["6", "7"])
async def test_only_what_was_seen_and_approved_runs(node, hub, source, version):
    chance, person = random.Random(version), Person(hub, source)
    turns = [[random_call(chance, turn) for _ in range(4)] for turn in range(10)]
    script = AI_PRELUDE.replace("VERSION", version) + SCRIPT.replace("TURNS", json.dumps(turns))
    with node.start(script, control=True) as process:
        work = asyncio.to_thread(finish, process)
        said = await person.attend(work, lambda args: chance.random() < 0.5)

    def ordered(calls):
        return sorted(calls, key=lambda args: args["key"])

    risky = [args for args in said["ran"] if args["force"] or args["env"] == "production"]
    assert min(len(person.approved), len(person.denied)) > 3
    assert ordered(risky) == ordered(person.approved)
    assert ordered(said["seen"]) == ordered(said["ran"] + person.denied)


def test_a_yes_is_void_once_the_arguments_change(node, operator):
    script = """
        await hub.run({}, async (run) => {
          await run.checkpoint();
          const args = { paths: ["build"], skip: /keep/, sizes: new Map([[{ n: 1 }, 2]]) };
          const call = run.tool("remove", args, () => "removed", { needsApproval: true });
          args.paths.push("src");
          report({ got: await call.catch((error) => error.message) });
        });
    """
    with node.start(script, control=True) as process:
        shown = operator.answers("Approve remove?", "approve")["tools"][0]["args"]
        assert "its arguments changed" in finish(process)["got"]
    assert shown == {"paths": ["build"], "skip": "/keep/", "sizes": [[{"n": 1}, 2]]}


def test_what_the_module_cut_cannot_be_approved(node, hub, operator):
    script = """
        await hub.run({}, async (run) => {
          let deep = "rm";
          for (let depth = 0; depth < 70; depth++) deep = [deep];
          const values = ["x".repeat(300_000), Array(140_000).fill(0), deep];
          const start = (value) => run.tool("run", [value], () => 1, { needsApproval: true });
          await Promise.all(values.map(start));
        });
    """
    with node.start(script, control=True):
        run = operator.sees(lambda run: len(run["waits"]) == 3)
        for wait in run["waits"]:
            command = {"action": "approve", "waitId": wait["waitId"]}
            answer = call(hub, "POST", f"/api/runs/{run['id']}/commands", json=command)
            assert answer.status_code == 409
