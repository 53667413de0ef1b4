"""Blocks from a real hub in the Node module, alone and under the Vercel AI SDK."""

import json
from contextlib import ExitStack

import pytest

from tests.client.support import absent_url, calls, stalled_url  # noqa: F401
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import runs
from tests.integrations.blocks import COMMENT, Blocker
from tests.integrations.javascript.node import AI_PRELUDE, finish, proxy

DENIED = f"Denied by a block: {COMMENT}"
REFUNDS = """
    const done = [];
    const refund = (run) => run.tool("refund", { cents: 5 }, () => done.push(5))
      .catch((error) => error.message);
"""


@pytest.fixture
def blocker(hub, source):
    return Blocker(hub, source)


def denials(hub, source, kind):
    found = [call for run in runs(hub, source=source) for call in calls(run, kind)]
    return [COMMENT in call["error"] for call in found if call.get("denied")]


@pytest.mark.parametrize("transport", ["socket", "http"])
def test_blocks_hold_from_the_first_call_and_while_the_hub_is_down(node, source, transport):
    script = """
        const first = await hub.run({}, refund);
        await hub.flush(60_000);
        console.log();
        await released();
        const pay = (run) => run.tool("pay", {}, () => done.push("paid")).catch(() => {});
        await hub.run({}, async (run) => { for (let n = 0; n < 1000; n++) await pay(run) });
        report({ first, done });
    """
    with ExitStack() as program:
        with ThreadHub() as hub:
            blocker, url = Blocker(hub, source), hub.url
            blocker.add(toolName="refund")
            if transport == "http":
                url = program.enter_context(proxy(hub, lambda _, forward: forward()))
            options = {"url": url, "control": True, "exitTimeoutMs": 1}
            child = program.enter_context(node.start(REFUNDS + script, **options))
            child.stdout.readline()
            # It has no run open by now.
            blocker.confirmed(toolName="pay")
            assert denials(hub, source, "tool") == [True]
        told = finish(child)
    assert (told["first"], told["done"]) == (DENIED, [])


@pytest.mark.parametrize(("absence", "least_ms"), [("absent_url", 0), ("stalled_url", 1900)])
def test_only_the_first_call_waits_for_a_hub(node, request, absence, least_ms):
    script = """
        const started = performance.now();
        const told = await hub.run({}, async (run) => {
          await refund(run);
          const waitedMs = performance.now() - started;
          refund(run);
          return { waitedMs, atOnce: done.length };
        });
        report(told);
    """
    url = request.getfixturevalue(absence)
    told = node.run(REFUNDS + script, url=url, control=True, exitTimeoutMs=1)
    assert told["waitedMs"] >= least_ms and told["atOnce"] == 2


def test_a_child_run_has_its_parents_labels(node, blocker):
    blocker.add(**{"label:customer": "7"})
    script = """
        const inside = (customer) => hub.run({ labels: { customer } }, () => hub.run({}, refund));
        report({ results: [await inside(7), await inside(8)] });
    """
    assert node.run(REFUNDS + script, control=True)["results"] == [DENIED, 1]


def test_ask_needs_a_yes_and_a_later_block_beats_one(node, blocker, operator):
    blocker.add("ask", toolName="refund")
    script = """
        const results = [await hub.run({}, refund)];
        results.push(await hub.run({ agent: "second" }, refund));
        report({ results });
    """
    reason = f"Approve refund? {COMMENT}"
    with node.start(REFUNDS + script, control=True) as child:
        assert operator.answers(reason, "approve")["tools"][0]["args"] == {"cents": 5}
        operator.sees(lambda run: run["agent"] == "second" and run["waits"])
        blocker.confirmed(toolName="refund")
        operator.answers(reason, "approve")
        assert finish(child)["results"] == [1, DENIED]


def test_calls_that_are_only_reported_are_not_claimed(node, blocker):
    script = """
        await hub.run({}, async (run) => {
          await run.checkpoint();
          run.send("llm_start", { model: "gpt-4o" });
          call("a", {});
          await hub.flush(60_000);
          console.log();
          await released();
        });
    """
    with node.start(script, control=True) as child:
        child.stdout.readline()
        models = blocker.add(model="gpt-4o")
        blocker.assert_enforces_all_but("search")
        blocker.until_listed(models, "notEnforcedBy")
        finish(child)


@pytest.mark.parametrize("version", ["6", "7"])
def test_the_vercel_ai_sdk(node, hub, source, blocker, version):
    blocker.add(toolName="tides")
    blocker.add(agent="capped", model="gpt-4o*")
    script = """
        let ran = 0;
        const tools = { tides: tides(async () => ++ran), elsewhere: ai.tool({ inputSchema }) };
        const settings = async (replies) =>
          ({ model: await scripted(replies), tools, stopWhen, prompt: "When?" });
        const { text } = await generateText(await settings([CALLS_TIDES, ANSWERS]));
        const told = JSON.stringify(requests.at(-1));
        const capped = { ...(await settings([ANSWERS])), livehub: { agent: "capped" } };
        const errors = [await generateText(capped).catch((error) => error.message)];
        await streamText({ ...capped, onError: ({ error }) => errors.push(error.message) })
          .consumeStream();
        await hub.flush(60_000);
        report({ ran, text, told, errors, asked: requests.length });
        await released();
    """
    with node.start(AI_PRELUDE.replace("VERSION", version) + script, control=True) as child:
        told = json.loads(child.stdout.readline())
        blocker.assert_enforces_all_but("elsewhere")
        blocker.confirmed(model="o3")
        finish(child)
    assert (told["ran"], told["text"]) == (0, "At six") and COMMENT in told["told"]
    assert (told["errors"], told["asked"]) == ([DENIED, DENIED], 0)
    assert (denials(hub, source, "tool"), denials(hub, source, "llm")) == ([True], [True, True])
