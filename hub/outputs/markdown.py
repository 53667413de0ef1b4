"""Parses what agents wrote as Markdown. No HTML is made, and an agent's own HTML stays text."""

import re
import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from hub.wire.base import InvalidInputError
from hub.wire.markdown import MarkdownNode

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.ruler import StateBase
    from markdown_it.token import Token

MAX_CHARS = 200_000
MAX_TEXTS = 500
# The parser silently drops what is nested deeper than it allows.
_MAX_DEPTH = 40
# Some texts, such as thousands of brackets, would take minutes. Prose takes a tenth of this.
_SECONDS_A_CHAR = 20e-6
_LEAST_SECONDS = 0.05
_MOST_SECONDS = 1.5
_LINK_SCHEMES = re.compile(r"https?://|mailto:", re.IGNORECASE)
_NEW_LINE = re.compile(r"\r\n?|\n")
_CELL_EDGES = re.compile(r"[\s|\\]")
_RASTER_DATA = re.compile(r"data:image/(png|jpeg|gif|webp|avif);base64,")


def trees(texts: list[str]) -> list[MarkdownNode | None]:
    if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARS:
        raise InvalidInputError(f"give at most {MAX_TEXTS} texts, of {MAX_CHARS:,} characters")
    deadline = time.thread_time() + _MOST_SECONDS
    return [_tree(text, deadline) for text in texts]


def _check_time(state: "StateBase", *_: object) -> bool:
    """A rule of the parser's that matches nothing."""
    if time.thread_time() > state.env["deadline"]:
        raise TimeoutError
    return False


@cache
def _parser() -> "MarkdownIt":
    # Imported late, which spares every start of the hub.
    from markdown_it import MarkdownIt

    # Without `reference`, a line such as "[1]: https://…" stays in sight.
    parser = MarkdownIt("js-default", {"maxNesting": _MAX_DEPTH}).disable("reference")
    # Any other address leaves its link as text, so that nothing of it is hidden.
    parser.validateLink = lambda url: bool(_LINK_SCHEMES.match(url) or _RASTER_DATA.match(url))  # type: ignore[method-assign]
    parser.block.ruler.before("table", "time", _check_time)
    parser.inline.ruler.before("text", "time", _check_time)
    return parser


def _tree(text: str, deadline: float) -> MarkdownNode | None:
    parser, root = _parser(), MarkdownNode("div", [])
    own = time.thread_time() + _LEAST_SECONDS + len(text) * _SECONDS_A_CHAR
    try:
        tokens = parser.parse(text, {"deadline": min(own, deadline)})
    except TimeoutError:
        return None
    if _drops_cells(text, tokens):
        return None
    return root if _add(tokens, [root]) else None


def _drops_cells(text: str, tokens: "Sequence[Token]") -> bool:
    """A row loses the cells that its heading lacks. The bar in `ls | wc` is enough to make one."""
    lines, line, shown = _NEW_LINE.split(text), "", ""
    for token in tokens:
        if token.type == "tr_open" and token.map:
            line, shown = lines[token.map[0]], ""
        elif token.type == "inline":
            shown += token.content
        elif token.type == "tr_close" and _has_more(line, shown):
            return True
    return False


def _has_more(line: str, cells: str) -> bool:
    # A table in a quotation has marks before each row.
    return len(_CELL_EDGES.sub("", line.lstrip("> \t"))) > len(_CELL_EDGES.sub("", cells))


def _add(tokens: "Sequence[Token]", path: list[MarkdownNode]) -> bool:
    """Add tokens under the last node of the path. False if they nest too deeply."""
    for token in tokens:
        if len(path) >= _MAX_DEPTH - 1:
            return False
        # The paragraphs of a tight list.
        if token.hidden:
            continue
        if token.type == "inline":
            if not _add(token.children or (), path):
                return False
        elif token.nesting == 1:
            node = _opened(token)
            path[-1].children.append(node)
            path.append(node)
        elif token.nesting == -1:
            path.pop()
        else:
            path[-1].children.append(_leaf(token))
    return True


def _opened(token: "Token") -> MarkdownNode:
    node = MarkdownNode(token.tag, [])
    for name, value in token.attrs.items():
        if name == "href":
            node.url = str(value)
        elif name == "start":
            node.start = int(value)
        elif name == "style":
            node.align = str(value).removeprefix("text-align:")
    return node


def _leaf(token: "Token") -> MarkdownNode | str:
    match token.type:
        case "fence" | "code_block":
            code = token.content.removesuffix("\n")
            return MarkdownNode("pre", [code], language=token.info.strip() or None)
        case "code_inline":
            return MarkdownNode("code", [token.content])
        case "image":
            return MarkdownNode("img", [token.content], url=str(token.attrs["src"]))
        # People and models alike mean a new line when they write one.
        case "softbreak" | "hardbreak":
            return MarkdownNode("br", [])
        case "hr":
            return MarkdownNode("hr", [])
    return token.content
