"""Large values, large states and many filters, as viewers get them."""

import asyncio
import contextlib
import json

import pytest

from hub.cli.display.mirror import Mirror
from hub.engine import previews
from hub.outputs.broadcast import live
from hub.outputs.broadcast.live import LiveFeed, LiveFilter
from tests.engine.bench import Bench
from tests.support import event, tool_start

ALONE = {"concurrent": True}
CODE = 'print("a line of code")\n' * 1250


@pytest.fixture
def bench():
    bench = Bench()
    bench.feed = LiveFeed(bench.engine, lambda: bench.now, lambda: (None, None))
    bench.listeners.append(lambda entry, changes: bench.feed.publish(changes))
    return bench


def write(run, content=CODE, **meta):
    return tool_start(run=run, meta=ALONE | meta, args={"path": "a.py", "content": content})


async def tools(bench, **wanted):
    state = json.loads(await bench.feed.state(LiveFilter(**wanted)))
    return [tool for run in state["runs"] for tool in run["tools"]]


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


async def test_past_the_budget_only_the_largest_values_become_previews(bench):
    bench.send(write("small", "x" * 5000), *(write(str(n)) for n in range(200)))
    assert not any(tool["previewed"] for tool in await tools(bench))
    bench.send(*(write(str(n)) for n in range(200, 400)))
    small, *large = await tools(bench)
    assert (small["previewed"], small["args"]["content"]) == (False, "x" * 5000)
    assert all(tool["previewed"] and tool["args"]["path"] == "a.py" for tool in large)
    assert large[0]["args"]["content"].endswith(f"… [cut: {len(CODE)} bytes in all]")
    total = sum(size(tool["args"]) for tool in (small, *large))
    assert previews.LIVE_BYTES / 3 < total <= previews.LIVE_BYTES
    assert (await tools(bench, run_id="7"))[0]["args"]["content"] == CODE


async def test_a_brief_viewer_gets_previews_in_snapshots_and_in_deltas(bench):
    bench.send(
        write("before"), event("llm_start", "before"), event("token", "before", content=CODE)
    )
    mirror = Mirror()
    with bench.feed.watch(LiveFilter(brief=True)) as viewer:
        mirror.apply(json.loads(await viewer.next_frame()))
        bench.send(write("after"))
        bench.feed.flush()
        bench.send(event("tool_progress", "after", toolCallId="c1", message="Half"))
        bench.feed.flush()
        while viewer.queued_bytes:
            mirror.apply(json.loads(await viewer.next_frame()))
    before, after = mirror.runs.values()
    for (tool,) in (before["tools"], after["tools"]):
        assert (tool["previewed"], size(tool["args"]) <= 2048) == (True, True)
    assert before["llm"][0]["previewed"] and CODE.endswith(before["partial"])
    assert 1000 < size(before["partial"]) <= 2048


async def test_a_snapshot_that_is_built_in_slices_misses_no_change(bench, monkeypatch):
    monkeypatch.setattr(live, "_RUNS_A_SLICE", 3)
    monkeypatch.setattr(live, "_RUNS_AT_ONCE", 3)
    bench.send(*(event("llm_start", str(n), ALONE) for n in range(30)))
    mirror = Mirror()
    with bench.feed.watch(LiveFilter()) as viewer:
        first = asyncio.create_task(viewer.next_frame())
        for n in range(20):
            await asyncio.sleep(0)
            bench.send(event("token", str(n % 4), content="a"), event("run_end", str(29 - n)))
            bench.send(write(f"new{n}", "b"))
        mirror.apply(json.loads(await first))
        bench.feed.flush()
        while viewer.queued_bytes:
            mirror.apply(json.loads(await viewer.next_frame()))
    assert list(mirror.runs.values()) == json.loads(await bench.feed.state(LiveFilter()))["runs"]


async def test_a_viewer_that_is_slow_to_take_a_large_snapshot_then_gets_deltas(bench):
    bench.send(*(write(str(n)) for n in range(400)))
    with bench.feed.watch(LiveFilter()) as viewer:
        await viewer.next_frame()
        for n in range(100):
            bench.send(write(str(n)))
            bench.feed.flush()
        assert viewer.queued_bytes > live.QUEUE_BYTES
        assert json.loads(await viewer.next_frame())["type"] == "delta"


async def test_a_change_is_tested_only_against_the_filters_that_may_want_it(bench, monkeypatch):
    bench.send(*(event("llm_start", str(n), ALONE) for n in range(50)))
    tests, admits = [], LiveFilter.admits
    with contextlib.ExitStack() as stack:
        watch = (bench.feed.watch(LiveFilter(run_id=str(n))) for n in range(50))
        viewers = [stack.enter_context(each) for each in watch]
        for viewer in viewers:
            await viewer.next_frame()
        monkeypatch.setattr(
            LiveFilter, "admits", lambda *pair: not tests.append(1) and admits(*pair)
        )
        bench.send(*(event("token", str(n), content=str(n)) for n in range(50)))
        # Nor does one run's new name send the others' viewers a new snapshot.
        bench.send(event("run_start", "other", ALONE), event("run_start", "other", {"agent": "a"}))
        bench.feed.flush()
        texts = [json.loads(await viewer.next_frame())["text"][0][2] for viewer in viewers]
    assert (texts, len(tests)) == ([str(n) for n in range(50)], 50)
