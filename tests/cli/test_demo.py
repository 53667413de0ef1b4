import re
import signal
import sys
import time
from pathlib import Path

import httpx2
import msgspec
from websockets.sync.client import connect

from hub.cli.display.mirror import Mirror
from hub.testing import Hub
from tests.cli.commands import livehub, running

KINDS = (
    *("tool_slow", "tool_unusual", "llm_stalled", "tool_loop"),
    *("input_needed", "budget_exceeded", "run_failed", "source_lost"),
)
SIGHTS = {
    "streaming text": lambda run: run["partial"],
    "parallel tools": lambda run: len(run["toolNames"]) > 1,
    "a sub-agent": lambda run: run["parentId"],
    "a wait": lambda run: run["status"] == "waiting",
    "a failure": lambda run: run["status"] == "failed",
    "a reset": lambda run: run["status"] == "interrupted",
    "a lost run": lambda run: run["status"] == "lost",
}


def watch_until_all_is_seen(url):
    missing = {*SIGHTS, *KINDS, "tool_slow resolved", "a silenced alert"}
    mirror, give_up_at = Mirror(), time.monotonic() + 120
    with connect(url.replace("http", "ws") + "/ws/live", proxy=None, max_size=None) as socket:
        while missing:
            assert time.monotonic() < give_up_at, missing
            frame = msgspec.json.decode(socket.recv(60))
            assert frame["type"] != "snapshot" or frame["demo"]
            runs = [*mirror.apply(frame), *mirror.runs.values()]
            missing -= {name for name, seen in SIGHTS.items() if any(map(seen, runs))}
            for alert in frame.get("alerts", ()):
                kinds = {alert["kind"], f"{alert['kind']} {alert['state']}"}
                missing -= {"a silenced alert"} if alert["silenced"] else kinds


def test_the_demo_fills_every_view_and_leaves_nothing_behind(tmp_path):
    browser = tmp_path / "browser.py"
    browser.write_text("import sys; open(sys.argv[0] + '.log', 'w').write(sys.argv[1])")
    env = {
        "BROWSER": f"{sys.executable} {browser} %s",
        # A person's own settings, which the demo must not touch.
        "HUB_DATA": str(tmp_path / "real"),
        "HUB_TOKEN": "a-real-secret",
    }
    with running("demo", "--port", 0, env=env) as process:
        url, folder = re.search(
            r"(http://\S+), with its data in (.+)", process.next_line()
        ).groups()
        assert "simulated" in process.next_line()
        watch_until_all_is_seen(url)

        with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:

            def get(path, **query):
                return client.get(f"/api/{path}", params=query).raise_for_status().json()

            half_a_day_ago = round(time.time() * 1000) - 43_200_000
            old = get("runs", until=half_a_day_ago, status="completed")["runs"]
            assert len(old) == 50
            assert all(run["costUsd"] > 0 and run["usage"]["input"] > 0 for run in old)
            leads = get("runs", until=half_a_day_ago, agent="research-lead")["runs"]
            assert any(run["totalCostUsd"] > run["costUsd"] for run in leads)
            assert get("stats/tools")["uniqueTools"] > 20
            assert all(get("stats/decisions")["byOutcome"].values())
            decision = get("decisions", outcome="success")["decisions"][0]
            assert get("tool-executions", decisionId=decision["id"])["executions"]
            assert len(get("silences")["silences"]) == 1
            assert "delivered" in [item["state"] for item in get("deliveries")["deliveries"]]
            sources = get("sources")
            assert "toolName" in sources["refused"][0]["reason"]
            assert [unknown["suggestion"] for unknown in sources["unknown"]] == ["tool_start"]

            refunds = {"matchers": {"toolName": "issue_refund"}, "comment": "It pays twice"}
            client.post("/api/blocks", json=refunds).raise_for_status()
            Hub.wait_for(lambda: "worker-3" in get("blocks")["blocks"][0]["enforcedBy"], 60)
            Hub.wait_for(lambda: not get("blocks")["blocks"][0]["notEnforcedBy"], 60)

            def refund_errors():
                return [
                    call.get("error")
                    for run in get("runs", agent="refund-clerk", limit=2)["runs"]
                    for call in get(f"runs/{run['id']}")["calls"]
                ]

            Hub.wait_for(lambda: "It pays twice" in refund_errors(), 60)

        (wait,) = livehub(url, "show", "release-manager", "--json").json["waits"][-1:]
        which = f"--wait-id={wait['waitId']}"
        approved = livehub(url, "approve", "release-manager", which, "--timeout", "30s")
        assert approved.out.startswith("Applied: approve promote_build"), approved
        stopped = livehub(url, "cancel", "docs-indexer", "--timeout", "30s")
        assert stopped.out.endswith("is cancelled.\n"), stopped

        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "Traceback" not in "".join(iter(process.next_line, ""))
    assert Path(f"{browser}.log").read_text() == url
    assert not Path(folder).exists()
    assert not (tmp_path / "real").exists()
