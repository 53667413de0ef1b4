"""Markdown, parsed for the page."""

from hub.wire.base import Wire


class MarkdownNode(Wire, omit_defaults=True):
    """An element. `tag` is HTML's name for it, and a string among its children is text."""

    tag: str
    children: "list[MarkdownNode | str]"
    # Of a link or an image.
    url: str | None = None
    # Of a numbered list.
    start: int | None = None
    # Of a table's cell.
    align: str | None = None
    # Of a block of code.
    language: str | None = None


class MarkdownTexts(Wire):
    texts: list[str]


class MarkdownTrees(Wire):
    # Null for a text that is best shown as it is.
    trees: list[MarkdownNode | None]
