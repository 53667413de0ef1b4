import msgspec
import pytest

from hub.outputs.markdown import MAX_CHARS, trees
from hub.wire.base import InvalidInputError


def children(text):
    return msgspec.to_builtins(trees([text])[0])["children"]


@pytest.mark.parametrize(
    "text",
    ["<b onclick='x'>Hi</b>", "[a](javascript:x)", "[a](/api/backup)", "[1]: https://example.com"],
)
def test_html_and_odd_addresses_stay_text(text):
    assert children(text) == [{"tag": "p", "children": [text]}]


def test_lists_and_code_keep_their_details():
    listed, code = children("3. *a*\n\n```py\nx = 1\n```")
    item = {"tag": "li", "children": [{"tag": "em", "children": ["a"]}]}
    assert listed == {"tag": "ol", "children": [item], "start": 3}
    assert code == {"tag": "pre", "children": ["x = 1"], "language": "py"}


@pytest.mark.parametrize(
    "text", [">" * 100 + " lost", "- " * 100 + "lost", "![" * 100_000], ids=range(3)
)
def test_what_nests_too_deeply_or_takes_too_long_is_left_as_source(text):
    assert trees([text]) == [None]


def test_too_much_is_refused():
    with pytest.raises(InvalidInputError, match="at most"):
        trees(["a" * MAX_CHARS, "b"])


@pytest.mark.parametrize("margin", ["", "> "])
@pytest.mark.parametrize(
    ("row", "is_whole"),
    [("| a | `ls \\| wc` |", True), ("a |", True), ("a | b | |", True), ("a | `ls | wc`", False)],
)
def test_a_table_that_would_lose_text_is_left_as_source(margin, row, is_whole):
    text = "\r\n".join(margin + line for line in ("Do:", "", "Step | Command", "--- | ---", row))
    (tree,) = trees([text])
    assert ("table" in str(tree)) if is_whole else tree is None
