import os
import select
import subprocess
import sys

import pytest

from hub.cli.display.screen import Screen
from hub.testing import Hub
from tests.cli.commands import HOSTILE, assert_only_text, clean_environment, livehub
from tests.support import event


@pytest.fixture(scope="module")
def hub():
    with Hub() as shared:
        child = {"agent": "scout", "parentRunId": "lead"}
        hostile = {"agent": HOSTILE}
        shared.send(
            [
                event("tool_start", "lead", {"agent": "lead"}, toolCallId="c", toolName="delegate"),
                event("wait_start", "asks", {"agent": "asker"}, reason="May I deploy?"),
                event("llm_start", "kid", child),
                event("token", "kid", child, content="海" * 500 + "\nthe newest words"),
                event("tool_start", "h", hostile, toolCallId="c", toolName=HOSTILE, slowAfterMs=1),
            ],
            source="team",
        )
        shared.wait_for(lambda: shared.get("/api/live")["alerts"])
        yield shared


def screen_of(hub, source="team"):
    live = hub.get("/api/live", source=source)
    screen = Screen(hub.url)
    screen.apply({"type": "snapshot", **live})
    return screen, live["atMs"]


def text(screen, *size):
    return "\n".join(line.plain for line in screen.draw(*size))


def test_a_pipe_gets_one_picture(hub):
    out = livehub(hub.url, "top", "--source", "team").out
    assert "3 running  1 waiting  0 idle  1 alert" in out
    needs_you, runs = out.split("STATUS")
    assert "May I deploy?" in needs_you
    assert "threshold" in needs_you
    lead, scout, _, hanging = runs.splitlines()[1:]
    assert "delegate" in lead
    assert "└ scout" in scout
    assert scout.endswith("the newest words▍")
    assert hanging.endswith("████████ slow")
    assert_only_text(out)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (20, 5), (80, 24), (200, 60)])
def test_it_fits_any_window(hub, width, height):
    screen, now_ms = screen_of(hub)
    lines = screen.draw(now_ms, width, height)
    assert len(lines) == height
    assert max(line.cell_len for line in lines) <= width


def test_scrolling_stops_at_the_last_run(hub):
    hub.send([event("run_start", f"r{n}", {"agent": f"agent-{n}"}) for n in range(50)], "crowd")
    screen, now_ms = screen_of(hub, "crowd")
    assert "agent-49" not in text(screen, now_ms, 80, 14)
    screen.first_row = 1000
    assert "41-50 of 50" in text(screen, now_ms, 80, 14)
    assert "agent-49" in text(screen, now_ms, 80, 14)


def test_an_ended_run_lingers_with_its_reason(hub):
    screen, now_ms = screen_of(hub)
    patch = {"id": next(iter(screen.mirror.runs)), "status": "failed", "error": "Out of credit"}
    screen.apply({"type": "delta", "atMs": now_ms, "runs": [patch], "text": [], "alerts": []})
    assert "Out of credit" in text(screen, now_ms + 1_000, 120)
    assert "Out of credit" not in text(screen, now_ms + 60_000, 120)


def test_in_a_terminal_it_follows_the_hub_through_a_restart_and_quits_cleanly(start_hub):
    termios = pytest.importorskip("termios", reason="needs a POSIX terminal")
    hub = start_hub()
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    modes = termios.tcgetattr(theirs)

    def see(words):
        seen = b""

        def look():
            nonlocal seen
            if select.select([ours], [], [], 0.1)[0]:
                seen += os.read(ours, 1 << 16)
            return words.encode() in seen

        hub.wait_for(look, timeout=60)

    command = [sys.executable, "-m", "hub", "top", "--url", hub.url]
    env = clean_environment() | {"TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        try:
            see("No live runs")
            hub.send([event("llm_start", "r"), event("token", "r", content="Before")])
            see("Before")
            hub.stop()
            see("reconnecting")
            hub.start()
            hub.send([event("token", "r", content=" and after")])
            see("Before and after")
            os.write(ours, b"q")
            see("\x1b[?1049l")
            assert process.wait(60) == 0
            assert termios.tcgetattr(theirs) == modes
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
