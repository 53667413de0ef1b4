import base64
import json
import random
import sqlite3
from contextlib import closing

import pytest

from hub.client import Client
from hub.history.schema import FILE
from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import Redactor
from hub.ingest.reader import FrameReader
from hub.parsing.media import MAX_MEDIA_BYTES
from hub.wire.frames import Limits
from tests.cli.commands import livehub
from tests.history.traces import found_in, marked_word
from tests.support import call, event, only_run, tool_end, tool_start

DICE = random.Random(1)
PNG = b"\x89PNG\r\n\x1a\n" + DICE.randbytes(300_000)


def encoded(data):
    return base64.b64encode(data).decode()


B64 = encoded(PNG)
URL = f"data:image/png;base64,{B64}"
VENDORS = {
    "a data URL": URL,
    "OpenAI": {"type": "image_url", "image_url": {"url": URL}},
    "Responses": {"type": "input_image", "image_url": URL},
    "a made image": {"type": "image_generation_call", "result": B64},
    "Anthropic": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": B64},
    },
    "Gemini": {
        "inlineData": {"mimeType": "image/png", "data": base64.urlsafe_b64encode(PNG).decode()}
    },
    "Bedrock": {"format": "png", "source": {"bytes": B64}},
    "MCP": {"type": "image", "mimeType": "image/png", "data": B64},
    "LangChain": {"type": "image", "mime_type": "image/png", "base64": B64},
    "OpenTelemetry": {"type": "blob", "mime_type": "image/png", "content": B64},
    "Claude Code": {"type": "image", "file": {"type": "image/png", "base64": B64}},
}


def result_of(hub, run, result):
    hub.send([tool_start(run=run), tool_end(run=run, result=result)])
    return only_run(hub, runId=run)["calls"][0]["result"]


def fetch(hub, part):
    return call(hub, "GET", f"/api/media/{part['id']}")


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_vendors_picture_becomes_the_same_part(shared_hub, vendor):
    caption, part = result_of(shared_hub, vendor, ["A gull", VENDORS[vendor]])
    assert caption == "A gull"
    assert part == {"type": "media", "mediaType": "image/png", "bytes": len(PNG), "id": part["id"]}
    answer = fetch(shared_hub, part)
    assert (answer.content, answer.headers["content-type"]) == (PNG, "image/png")
    assert answer.headers["content-disposition"] == "inline"


def test_what_only_looks_like_media_stays_as_it_is(shared_hub):
    given = [
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Hi"}},
        {"type": "file", "content": "password", "url": "https://example.com/a.png"},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": ["image"], "mimeType": 7, "format": {}, "data": None},
        {"type": "media", "data": "no base64!"},
        "data:image/png;base64,AAAA; rm -rf /",
        {"mimeType": "application/yaml", "content": "Brest\nCork\nVigo\n" * 40},
        {"type": "file", "mimeType": "application/x-fasta", "content": "ACGT" * 100},
    ]
    assert result_of(shared_hub, "lookalikes", given) == given


def test_arguments_that_await_approval_are_shown_as_they_are(shared_hub):
    args = {"script": f"data:text/plain;base64,{encoded(b'rm -rf /')}"}
    shared_hub.send([tool_start(run="asks", args=args, pending=True)])
    assert only_run(shared_hub, runId="asks")["calls"][0]["args"] == args


@pytest.mark.parametrize("claimed", ["image/svg+xml", "text/html", "image/png"])
def test_only_what_is_really_a_raster_image_is_served_inline(shared_hub, claimed):
    page = b"<svg xmlns='http://www.w3.org/2000/svg'><text>Hello</text></svg>"
    answer = fetch(
        shared_hub, result_of(shared_hub, claimed, f"data:{claimed};base64,{encoded(page)}")
    )
    assert (answer.content, answer.headers["content-type"]) == (page, "application/octet-stream")
    assert answer.headers["content-disposition"] == "attachment"


def test_what_is_too_large_or_holds_a_credential_is_described_but_not_kept(shared_hub):
    large = PNG.ljust(MAX_MEDIA_BYTES + 1)
    secret = b"\xff\nAuthorization: Bearer " + marked_word(DICE).encode()
    given = [f"data:;base64,{encoded(data)}" for data in (large, secret)]
    first, second = result_of(shared_hub, "unkept", given)
    assert first == {"type": "media", "mediaType": "image/png", "bytes": len(large), "id": None}
    assert fetch(shared_hub, second).status_code == 404


def test_line_breaks_in_base64_do_not_count_toward_the_limit(shared_hub):
    large = PNG.ljust(MAX_MEDIA_BYTES)
    given = {"type": "image", "data": base64.encodebytes(large).decode()}
    part = result_of(shared_hub, "wrapped", given)
    assert (part["bytes"], fetch(shared_hub, part).content) == (len(large), large)


@pytest.mark.parametrize("after", [[], ["no event"]], ids=["well formed", "repaired"])
def test_bytes_under_a_credentials_name_never_reach_the_log(after):
    key = f"data:;base64,{encoded(DICE.randbytes(300))}"
    given = {"private_key": key, "logo": URL}
    sent = [
        tool_start(args=given),
        tool_end(result=given),
        event("llm_start", input={"messages": [given]}),
    ]
    frame = FrameReader(Cleaner(Limits(), Redactor())).read(json.dumps([*sent, *after]))
    assert [list(files.values()) for files in frame.media.values()] == [[PNG]] * 3


def test_the_client_sends_bytes_and_long_conversations_of_pictures(shared_hub):
    pictures = [PNG + bytes([n]) * 2_000_000 for n in range(5)]
    messages = []
    with Client(shared_hub.url, source="pictures") as client, client.run():
        client.tool(lambda like: {"caption": "The harbour", "image": PNG})(pictures[0][:999])
        for picture in pictures:
            part = {"type": "input_image", "image_url": f"data:;base64,{encoded(picture)}"}
            messages.append({"role": "user", "content": ["What is this?", part]})
            with client.model_call("m", input={"messages": messages}):
                pass
    detail = only_run(shared_hub, source="pictures")
    tool = detail["calls"][0]
    assert tool["result"]["caption"] == "The harbour"
    assert fetch(shared_hub, tool["result"]["image"]).content == PNG
    assert fetch(shared_hub, tool["args"]["like"]).content == PNG[:999]
    last = shared_hub.get(f"/api/runs/{detail['id']}/calls/{detail['calls'][-1]['n']}")
    parts = [message["content"][1] for message in last["input"]["messages"]]
    assert [fetch(shared_hub, part).content for part in parts] == pictures
    assert last["inputChanges"]["newMessages"] == [4]


def test_media_are_stored_once_outside_live_state_and_leave_with_their_last_run(
    start_hub, tmp_path
):
    hub, words = start_hub(), [marked_word(DICE), marked_word(DICE)]
    shot, sent = (f"data:;base64,{encoded(PNG[:8] + word.encode() * 99)}" for word in words)
    messages = [{"role": "user", "content": [sent]}]
    for run in "ab":
        meta = {"sessionId": "s"}
        start = event("llm_start", run, meta, input={"messages": messages})
        hub.send([start, tool_start(run=run, args=[shot])])
        assert shot[20:60] not in json.dumps(hub.get("/api/live"))
        hub.send([event("run_end", run)])
    backup = tmp_path / "backup"
    backup.mkdir()
    (backup / FILE).write_bytes(call(hub, "GET", "/api/backup").content)
    with closing(sqlite3.connect(backup / FILE)) as db:
        parts = [{"id": id} for (id,) in db.execute("SELECT id FROM media")]
    assert len(parts) == 2
    for run, status in (("a", 200), ("b", 404)):
        assert call(hub, "DELETE", f"/api/runs?runId={run}").json()["deleted"] == 1
        assert [fetch(hub, part).status_code for part in parts] == [status] * 2
    assert found_in(hub.data, words) == set()


def test_a_browser_is_told_not_to_look_up_the_hosts_of_links(shared_hub):
    assert call(shared_hub, "GET", "/").headers["x-dns-prefetch-control"] == "off"


def test_an_export_takes_media_to_another_hub_or_says_what_it_left(start_hub, tmp_path):
    first, second, file = start_hub(), start_hub(), tmp_path / "runs.jsonl"
    pictures = [PNG + bytes([n]) * 4_000_000 for n in range(3)]
    urls = [f"data:;base64,{encoded(picture)}" for picture in pictures]
    messages = [{"role": "user", "content": [URL]}]
    for run in "ab":
        start = event("llm_start", run, input={"messages": messages})
        first.send([start, tool_start(run=run, args=[URL]), event("run_end", run)])
    first.send([tool_start(run="c")])
    for url in urls:
        shown = result_of(first, url[-20:], url)
    first.send([tool_end(run="c", result=[*urls[:2], shown])])
    said = livehub(first.url, "export", "jsonl", file)
    assert "left out 1 piece of media" in said.out
    assert livehub(second.url, "send", file).code == 0
    call(second, "DELETE", "/api/runs?runId=a").raise_for_status()
    run = only_run(second, runId="b")
    input = second.get(f"/api/runs/{run['id']}/calls/1")["input"]
    assert input["messages"][0]["content"] == run["calls"][1]["args"]
    assert fetch(second, run["calls"][1]["args"][0]).content == PNG
    parts = only_run(second, runId="c")["calls"][0]["result"]
    assert [fetch(second, part).content for part in parts] == pictures


def test_an_import_keeps_the_media_that_follow_events_which_it_repeats(shared_hub):
    picture = PNG + b"imported"
    result = {"type": "media", "mediaType": "image/png", "data": encoded(picture)}
    events = [event("note", "import") for _ in range(300)]
    events += [tool_start(run="import"), tool_end(run="import", result=result)]
    for number, each in enumerate(events, 1):
        at = 1_700_000_000_000
        each["meta"] |= {"source": "old", "recordedAtMs": at, "recordedPlace": [at, number]}
    call(shared_hub, "POST", "/api/events", json=events[:300])
    answer = call(shared_hub, "POST", "/api/events", json=events).json()
    assert (answer["accepted"], answer["repeated"]) == (2, 300)
    part = only_run(shared_hub, runId="import")["calls"][0]["result"]
    assert fetch(shared_hub, part).content == picture
