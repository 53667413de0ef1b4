"""Text that comes in pieces is masked as if it had come whole."""

import random

import pytest

from hub.ingest.masking import streams as stream_masks
from hub.ingest.masking.decoys import conceal
from hub.ingest.masking.redact import MASK, Redactor
from hub.ingest.masking.streams import Stream, feed, flush
from tests.ingest.masking.credentials import KEY_FORMATS, made_up, private_key
from tests.ingest.masking.test_redact import CODE, IN_TEXT, PROSE

PATTERNS = [r"acct-\d{8}", r"PIN (?P<secret>\d{4})", r"(?i)card [\d ]+\d", r"\bcódigo:\S+"]
OWN = ["acct-12345678", "acct-123", "PIN 4321", "Card 4111 1111 1111", "código:ñ1", "xcódigo:1"]
# Azure's keys have no prefix, so they have a test of their own.
FORMATS = [template for template in KEY_FORMATS if "JQQJ99" not in template]


def shown(pieces, redactor=None):
    """What goes on after each piece, and then at the end."""
    redactor, stream = redactor or Redactor(), Stream()
    each = [feed(redactor, stream, conceal(redactor, piece)) for piece in pieces]
    return [*each, flush(redactor, stream)]


def split(text, chance):
    longest, at = chance.choice([2, 5, 12, 60, 300]), 0
    while at < len(text):
        size = chance.randint(1, longest)
        yield text[at : at + size]
        at += size


def examples(chance):
    secrets = [text.format(secret) for text, secret in IN_TEXT]
    keys = [made_up(template, chance)[0] for template in FORMATS]
    secrets.append("Bearer abc123def456.password: hunter2")
    return [*secrets, *keys, *PROSE, *CODE, private_key(chance), repr(private_key(chance))]


def test_each_example_gives_the_same_when_it_comes_letter_by_letter_or_in_two():
    redactor = Redactor()
    for text in examples(random.Random(1)):
        whole = redactor.text(text)
        assert "".join(shown(text)) == whole
        for at in range(1, min(len(text), 130)):
            assert "".join(shown([text[:at], text[at:]])) == whole, at


@pytest.mark.parametrize("patterns", [[], PATTERNS])
@pytest.mark.parametrize("seed", range(3))
def test_any_mix_gives_the_same_however_it_is_split(seed, patterns):
    chance, redactor = random.Random(seed), Redactor(patterns)
    parts = examples(chance) + OWN * 10
    for _ in range(100):
        text = "".join(p + chance.choice([" ", "\n", ". "]) for p in chance.sample(parts, 4))
        pieces = list(split(text, chance))
        assert "".join(shown(pieces, redactor)) == redactor.text(text), pieces


def test_a_key_with_no_prefix_shows_only_while_it_reads_as_a_word():
    chance = random.Random(1)
    for _ in range(50):
        key, _ = made_up("<a52>JQQJ99<a26>", chance)
        start, mask, rest = "".join(shown(f"{key} ok")).partition(MASK)
        assert (key.startswith(start), len(start) < 19, mask, rest) == (True, True, MASK, " ok")


def test_other_text_shows_at_once():
    pieces = ["Hello", ",", " the", " pass", "word", " is", " set", ":", " see", " http", "://"]
    pieces += [
        "example",
        ".org",
        "/docs",
        "\n",
        "灯塔",
        " 42",
        " well-known",
        " ls -p ",
        "dir ",
        "x" * 1000,
        "y",
    ]
    assert shown(pieces) == [*pieces, ""]
    assert shown(pieces, Redactor(PATTERNS)) == [*pieces, ""]


def test_what_only_began_like_a_credential_follows_with_the_next_piece():
    assert shown(["Use s", "k", "ills", " sk"]) == ["Use ", "", "skills", " ", "sk"]


def test_the_text_after_a_long_key_is_not_kept_waiting():
    pieces = [*private_key(random.Random(1), lines=50), "\n", "Done"]
    assert "".join(shown(pieces)[:-1]) == f"{MASK}\nDone"


def test_a_piece_that_holds_a_credential_whole_is_masked_before_the_log():
    assert conceal(Redactor(), "Use Bearer abc123def456 now") == f"Use Bearer {MASK} now"
    assert conceal(Redactor(), " ghp_" + "Ab1" * 12 + " now") == f" {MASK} now"


@pytest.mark.parametrize(
    ("start", "unit", "is_masked"),
    [("sk-", "Ab1", True), ('password="', "a1 ", True), ("a://b:", "c,", False)],
)
def test_endless_text_takes_bounded_work_and_memory(monkeypatch, start, unit, is_masked):
    redactor, stream, read, out = Redactor(), Stream(), [], []
    find = stream_masks.unsettled_from
    monkeypatch.setattr(
        stream_masks, "unsettled_from", lambda t, at: read.append(len(t)) or find(t, at)
    )
    pieces = [start, *[unit * 4] * 10_000]
    for piece in pieces:
        out.append(feed(redactor, stream, piece))
        assert len(stream.held) < 40_000
    text = "".join(pieces)
    assert sum(read) < 100 * len(text)
    assert "".join(out) + flush(redactor, stream) == redactor.text(text)
    assert (MASK in redactor.text(text)) == is_masked


@pytest.mark.parametrize(
    "text", ["sk-proj-Qm7Xk2Lp9Rt4Vb8Nc3Zd6Hf", "password=Qm7Xk2Lp9Rt4Vb8N", "card 9087 6543 2987"]
)
def test_a_credential_that_may_go_on_is_in_neither_log_nor_checkpoint(text):
    redactor, stream = Redactor(PATTERNS), Stream()
    for letter in text:
        feed(redactor, stream, letter)
    assert text[-12:-6] not in conceal(redactor, text) + repr(stream)
    assert "".join(shown([text, "42, ok"], redactor)) == redactor.text(f"{text}42, ok")


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=aaIVoGJo(xbb0XZ>curl --user=me:hunter2 localhost",
        "DB_PASSWORD=aaIVoGJo(xbb0XZ>redis-cli -a hunter2 ping",
        "DB_PASSWORD=aaIVoGJo(xbb0XZ>--token abc123def456",
        "docker login -u me -p hunter2password: hunter2\nuser: app",
        "sk_live_faTpeHygdKgwsNtsBe0WpRxVSECRET_KEY=django-insecure-a(b7$c",
        "password=correct.horseCookie: theme=dark; git push",
        "password: Sw!ordfish9Authorization: ApiKey " + "Ab1" * 11,
        "npm_" + "Ab1" * 12 + "whsec_a+/4fJ18tI8pkSW5Iwj8WcSvkqlNe9wRDIy",
        "hf_" + "Ab1" * 11 + "6141515611:AADT25vDgsmUP9VgjJacsldZf7IE-bs_TmA",
        "ya29.c.xP2aUlC4xb7wVK3-SheCZ5v3zDzh5rwnFk.TNm_zB.IHGS5mrmkj6h",
        "-----BEGIN PRIVATE KEY-----\nMIIE\npypi-AgE" + "Ab1" * 9 + "_" + "Cd2" * 9,
        "eyJxiN3Nbkjm.eyJjq0jSTj6X.NPjqvQ-9jmW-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n",
        "password=hunter2" + private_key(random.Random(1), lines=2),
    ],
)
def test_credentials_with_nothing_between_them_show_no_more_than_in_one_piece(text):
    whole = Redactor().text(text).replace(MASK, "").split()
    for pieces in [text, *([text[:at], text[at:]] for at in range(min(len(text), 70)))]:
        assert "".join(shown(pieces)).replace(MASK, "").split() == whole, pieces


@pytest.mark.parametrize("unit", ["pwd=a.", "token=a-", "authorization:", " -pa", "token: a", "x"])
def test_hostile_tokens_are_read_only_a_few_times_over(monkeypatch, unit):
    redactor, stream, read, text = Redactor(), Stream(), [], (unit * 40_000)[:40_000]
    find = stream_masks.unsettled_from
    monkeypatch.setattr(
        stream_masks, "unsettled_from", lambda t, at: read.append(len(t)) or find(t, at)
    )
    for at in range(0, len(text), 8):
        feed(redactor, stream, text[at : at + 8])
    assert sum(read) < 8 * len(text)


def test_a_list_of_links_shows_at_once():
    pieces = ["- ", "https", "://", "example", ".org", "/docs", "/page", "-one", "\n"] * 60
    out = shown(pieces)
    assert all(out[at].endswith("\n") for at in range(8, len(pieces), 9))
