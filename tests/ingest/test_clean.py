"""Values that are too large or too deep."""

import json

import pytest

from hub.ingest.clean import Cleaner, cut_mark
from hub.ingest.masking.redact import MASK, Redactor
from hub.parsing.decode import TOO_DEEP, as_text, check_density
from hub.wire.base import InvalidInputError
from hub.wire.frames import Limits

LIMIT = 4096
cleaner = Cleaner(Limits(value_bytes=LIMIT, depth=3), Redactor())


def size(value):
    return len(as_text(value).encode())


@pytest.mark.parametrize("value", ["x" * LIMIT, "é" * (LIMIT // 2), ["x" * (LIMIT - 4)]])
def test_a_value_at_the_limit_is_whole(value):
    assert size(value) == LIMIT
    assert cleaner.value(value) == value


@pytest.mark.parametrize("text", ["x" * (LIMIT + 1), "a" + "😀" * LIMIT, "x" * 5_000_000], ids=len)
def test_longer_text_is_cut_between_characters_and_says_its_size(text):
    for cut in (cleaner.value(text), Cleaner(Limits(), Redactor()).text(text, LIMIT)):
        head, mark = cut.split("…")
        assert "…" + mark == cut_mark(size(text))
        assert text.startswith(head)
        assert LIMIT - 64 < size(cut) <= LIMIT
        assert cleaner.value(cut) == cut


def test_a_structure_keeps_its_shape_and_each_long_string_its_own_size():
    cut = cleaner.value({"out": "x" * 5_000_000, "err": ["y" * 9000], "code": 1, "token": "plain"})
    assert cut["out"].endswith(cut_mark(5_000_000))
    assert cut["err"][0].endswith(cut_mark(9000))
    assert (cut["code"], cut["token"]) == (1, MASK)
    assert size(cut) <= LIMIT


def test_text_that_a_client_has_cut_keeps_its_first_size():
    assert cleaner.value(["x" * 9000 + cut_mark(200_000_000)])[0].endswith(cut_mark(200_000_000))


def test_a_structure_with_too_many_parts_becomes_masked_text():
    rows = [{"n": n, "password": 1234, "note": "z" * 9000} for n in range(500)]
    cut = cleaner.value(rows)
    assert cut.startswith(f'[{{"n":0,"password":"{MASK}"')
    assert cut.endswith(cut_mark(size(rows)))
    assert size(cut) <= LIMIT


@pytest.mark.parametrize("padding", ["", "x" * 9000], ids=len)
def test_nesting_is_cut_below_the_limit(padding):
    assert cleaner.value([[[1]], {"a": [[1]]}, padding])[:2] == [[[1]], {"a": [TOO_DEEP]}]


def test_brackets_count_toward_density_only_outside_strings():
    many = 1_100_000
    check_density(json.dumps(["\\", '"', "[" * many]).encode())
    for start in (json.dumps(["\\", '"', ""]), '"never closed\n'):
        with pytest.raises(InvalidInputError, match="arrays and objects"):
            check_density(start.encode() + b"[]," * many)
