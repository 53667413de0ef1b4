"""Commands work with a hub that has alert kinds, fields and frames that they do not know."""

import json
import threading
from urllib.parse import urlsplit

import pytest
from websockets.sync.server import serve

from hub.cli.display.screen import Screen
from tests.cli.commands import livehub
from tests.support import event, only_run

ALERT = {"id": "a", "kind": "new_kind", "severity": "info", "message": "Something new"}
ALERT |= {"firedAtMs": 1, "source": "s", "newField": 1}
SILENCE = {"id": "s", "matchers": {"kind": "new_kind", "label": "x"}, "comment": ""}
SILENCE |= {"createdAtMs": 1, "endsAtMs": 2}
NEW_FRAME = {"type": "new_frame", "problem": "not the hub's health"}


@pytest.fixture
def newer(hub):
    hub.send([event("run_start", "r")])
    run = only_run(hub) | {"alerts": [ALERT], "newField": 1}
    answers = {
        "/api/alerts": {"alerts": [ALERT], "next": None},
        "/api/live": hub.get("/api/live") | {"alerts": [ALERT], "newField": 1},
        "/api/runs/r": run,
        "/api/silences": {"silences": [SILENCE]},
    }

    def answer(socket, request):
        body = answers.get(urlsplit(request.path).path)
        return body and socket.respond(200, json.dumps(body))

    def ingest(socket):
        socket.send(json.dumps({"type": "hello", "limits": {"newLimit": 1}}))
        for batch in map(json.loads, socket):
            socket.send(json.dumps(NEW_FRAME))
            socket.send(json.dumps({"type": "ack", "seq": batch["seq"], "newField": 1}))

    with serve(ingest, "127.0.0.1", 0, process_request=answer) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"
    thread.join()


def test_commands_show_what_they_do_not_know(newer, tmp_path):
    for command in (["alerts"], ["top"], ["show", "r"]):
        assert "Something new" in livehub(newer, *command).out
    assert "kind=new_kind label=x" in livehub(newer, "silence").out
    (file := tmp_path / "events.jsonl").write_text(json.dumps(event("run_start")))
    assert livehub(newer, "send", file).out == "1 event accepted, 0 refused.\n"


def test_top_skips_a_new_type_of_frame():
    screen = Screen("hub")
    screen.apply({"type": "snapshot", "atMs": 1, "runs": [], "alerts": []})
    before = screen.draw(1, 80)
    screen.apply(NEW_FRAME)
    assert screen.draw(1, 80) == before
