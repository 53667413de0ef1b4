import uuid

import pytest

from tests.client.support import run_python, tools


@pytest.fixture
def agent():
    return str(uuid.uuid4())


def stored(hub, agent):
    listed = hub.get("/api/runs", agent=agent)["runs"]
    return [hub.get(f"/api/runs/{run['id']}") for run in listed]


def test_a_process_that_exits_at_once_loses_nothing(shared_hub, agent):
    code = """
        import atexit, sys
        from hub.client import Client
        hub = Client(agent=sys.argv[1], exit_timeout=60)
        atexit.register(hub.tool(name="at exit")(dict))
        hub.tool_call("only").end()
    """
    assert run_python(shared_hub.url, agent, code=code).stderr == ""
    found = sorted(tools(run) for run in stored(shared_hub, agent))
    assert found == [[("at exit", "ok")], [("only", "ok")]]


def test_a_fork_loses_nothing_and_doubles_nothing(shared_hub, agent):
    code = """
        import os, sys
        from hub.client import Client
        hub = Client(agent=sys.argv[1], exit_timeout=60)
        with hub.run():
            hub.flush(60)
            hub.tool_call("still buffered").end()
            with hub.tool_call("forking", id="c1"):
                if not (child := os.fork()):
                    hub.flush(60)
                    hub.tool_call("in the child").end()
                    sys.exit()
                assert os.waitpid(child, 0)[1] == 0
            hub.tool_call("after").end()
    """
    assert "Livehub" not in run_python(shared_hub.url, agent, code=code).stderr
    parent, child = sorted(stored(shared_hub, agent), key=lambda run: run["parentId"] or "")
    assert tools(parent) == [("still buffered", "ok"), ("forking", "ok"), ("after", "ok")]
    assert len(shared_hub.get(f"/api/runs/{parent['id']}/events")["events"]) == 8
    assert tools(child) == [("in the child", "ok")]
    assert (child["parentId"], child["parentToolCallId"]) == (parent["id"], "c1")
    assert child["source"] != parent["source"]


def test_multiprocessing_workers_flush_as_they_leave(shared_hub, agent):
    code = """
        import multiprocessing, sys
        from concurrent.futures import ProcessPoolExecutor
        from hub.client import Client
        hub = Client(agent=sys.argv[1], exit_timeout=60)

        @hub.tool
        def square(n):
            return n * n

        square(0)
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            list(pool.map(square, range(1, 6)))
    """
    run_python(shared_hub.url, agent, code=code)
    found = sorted(run["calls"][0]["result"] for run in stored(shared_hub, agent))
    assert found == [0, 1, 4, 9, 16, 25]


BUSY_AGENT = """
    import sys
    from hub.client import Client
    from hub.client._transport import sender as _sender
    _sender.SILENCE_TIMEOUT = 1000
    hub = Client(exit_timeout=float(sys.argv[1]), buffer_bytes=1_000_000)
    with hub.run():
        for _ in range(2000):
            hub.tool_call("work", "x" * 10_000).end()
    print(hub.dropped > 0)
"""


def test_an_absent_hub_does_not_hold_up_the_exit(absent_url):
    # Were the time limit used, the process would outlast the test.
    done = run_python(absent_url, "1000", code=BUSY_AGENT)
    assert done.stdout == "True\n"
    assert done.stderr.count("cannot send to") == 1


def test_a_stalled_hub_holds_up_the_exit_only_to_the_limit(stalled_url):
    done = run_python(stalled_url, "0.1", code=BUSY_AGENT)
    assert done.stdout == "True\n"
    assert "has not confirmed" in done.stderr


def test_importing_loads_no_server_code(absent_url):
    code = "import sys, hub.client; hub.client.Client(); print(*sys.modules)"
    loaded = run_python(absent_url, code=code).stdout.split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("hub.")}
    assert packages == {"client", "network", "parsing", "wire"}
    assert not {"starlette", "uvicorn", "sqlite3", "httpx2", "asyncio"} & set(loaded)


def test_every_public_name_loads_and_a_reader_loads_no_reporting_code(absent_url):
    code = (
        "import sys; from hub.client import Reader; print('hub.client._reporting' in sys.modules);"
        "from hub.client import *; print(Client.__name__)"
    )
    assert run_python(absent_url, code=code).stdout.split() == ["False", "Client"]
