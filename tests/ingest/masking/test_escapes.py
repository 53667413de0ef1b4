"""JSON that is kept as text hides no credential behind its escapes."""

import json

import pytest

from hub.ingest.masking.arguments import ArgumentRedactor
from hub.ingest.masking.decoys import conceal
from hub.ingest.masking.redact import MASK, Redactor
from hub.ingest.masking.streams import Stream, feed, flush

FILLER = "Ab1" * 12
# Each `{}` is the secret.
EXAMPLES = [
    ("use {} here", f"sk-proj-{FILLER}-x9"),
    ("“{}”", f"ghp_{FILLER}"),
    ("GET /v1?a=1&api_key={}&page=2", "abcdefgh"),
    ("postgres://app:{}@db/main", "hunter2"),
    ("export DB_PASSWORD='{}' && run", "pässword1"),
    ("Authorization: Basic {}", "dXNl/cjp+wYXNz=="),
    ("https://discord.com/api/webhooks/123/{} sent", FILLER),
]


def escaping(characters, form="\\u{:04x}"):
    table = {ord(each): form.format(ord(each)) for each in characters}
    return lambda text: json.dumps(text)[1:-1].translate(table)


def php(text):
    return json.dumps(text)[1:-1].replace("/", "\\/")


WRITERS = {
    "Gson": escaping("<>&='"),
    "Go": escaping("<>&"),
    ".NET": escaping("<>&'+", "\\u{:04X}"),
    "PHP": php,
    "hyphens": escaping("-_"),
    "twice": lambda text: php(php(escaping("=-")(text))),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(("around", "secret"), EXAMPLES)
def test_it_is_masked_whole_or_in_pieces_and_the_rest_stays_as_written(write, around, secret):
    text, masked = write(around.format(secret)), write(around.format(MASK))
    redactor = Redactor()
    assert redactor.text(text) == redactor.text(masked) == masked
    assert ArgumentRedactor((), enabled=True, pending=True).text(text) == masked
    for pieces in [text, *((text[:at], text[at:]) for at in range(1, len(text)))]:
        stream = Stream()
        shown = [feed(redactor, stream, conceal(redactor, piece)) for piece in pieces]
        assert "".join(shown) + flush(redactor, stream) == masked, pieces


def test_a_pattern_of_your_own_sees_through_escapes():
    assert Redactor(["acme-[0-9]+"]).text(r"id acme\u002d123.") == f"id {MASK}."


def test_an_escaped_quote_hides_no_command_from_an_approver():
    masked = ArgumentRedactor((), enabled=True, pending=True).text
    shown = masked(r"password=\u0022hunter2 reboot now\u0022")
    assert shown == rf"password=\u0022{MASK} reboot now\u0022"


def test_a_backslash_before_a_shells_closing_quote_hides_no_command():
    masked = ArgumentRedactor((), enabled=True, pending=False).text
    assert masked(r"password='hunter2\';reboot;'") == rf"password='{MASK}\';reboot;'"
