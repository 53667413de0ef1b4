"""Output for terminals. What agents wrote is shown as text: never as controls, never as markup."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import Any

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TimeElapsedColumn
from rich.text import Text

from hub.parsing.units import clip

# C0 and C1 controls, line separators, the marks that reorder text, and half characters.
_UNSAFE = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TEXT = re.compile(f"[\x00-\x1f{_UNSAFE}]")
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")
_NOT_PLAIN = re.compile(r"[^\n -~]")
# These draw nothing, though Unicode files them with letters, marks and symbols.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_STYLES = {
    "running": "cyan",
    "waiting": "yellow",
    "idle": "dim",
    "completed": "green",
    "ok": "green",
    "resolved": "green",
    "failed": "red",
    "error": "red",
    "critical": "bold red",
    "lost": "red",
    "warning": "yellow",
    "interrupted": "magenta",
    "cancelled": "dim",
    "info": "blue",
    "pending": "yellow",
    "applied": "green",
    "refused": "red",
    "expired": "dim",
    "denied": "magenta",
    "paused": "yellow",
    "stopping": "magenta",
}
# Output for another program or a file is not cut to fit a window.
_PIPE_WIDTH = 100_000

Cell = str | Text | None


def one_line(text: str, limit: int | None = None) -> str:
    """Text on one line, with a visible mark in place of each control character."""
    line = _UNSAFE_IN_TEXT.sub("\ufffd", " ".join(text.split()))
    return line if limit is None else clip(line, limit)


def revealed(text: str, encoding: str = "utf-8") -> str:
    """The whole text, with an escape for each character that would not be seen as itself."""

    def escape(character: str) -> str:
        code = ord(character)
        return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return escape_hidden(text, escape).encode(encoding, "backslashreplace").decode(encoding)


def escape_hidden(text: str, escape: Callable[[str], str]) -> str:
    def shown(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0])[0] in "CZ" or _BLANK.match(match[0])
        return escape(match[0]) if hidden else match[0]

    return _NOT_PLAIN.sub(shown, text)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if reconfigure := getattr(stream, "reconfigure", None):
        reconfigure(errors="replace")
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say(sentence: str, *, stderr: bool = False) -> None:
    console(stderr=stderr).print(one_line(sentence), soft_wrap=True)


def confirmed(question: str) -> bool:
    """Ask the person at the terminal. Anything but a yes is a no."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_heading(text: str, *, first: bool = False) -> None:
    console().print(("" if first else "\n") + one_line(text), style="bold")


def json_line(value: object, *, indent: int = -1) -> bytes:
    """JSON in UTF-8, with escapes for the characters that a terminal would act on."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n"


def print_json(value: object, *, indent: int = 2) -> None:
    sys.stdout.buffer.write(json_line(value, indent=indent))
    sys.stdout.buffer.flush()


def state(word: str) -> Text:
    """A status, outcome or severity in its colour."""
    return Text(one_line(word), _STYLES.get(word, ""))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """One line a row. A header that starts with `>` aligns right; one with `*` may be cut."""
    out = console()
    cells = [[_cell(value) for value in row] for row in rows]
    names = [header.lstrip(">*").upper() for header in headers]
    widths = [max([len(name), *(row[i].cell_len for row in cells)]) for i, name in enumerate(names)]
    flexible = [i for i, header in enumerate(headers) if header.startswith("*")]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - out.width if flexible else 0):
        widest = max(flexible, key=widths.__getitem__)
        widths[widest] = max(widths[widest] - 1, len(names[widest]))
    for row in [[Text(name, "dim") for name in names], *cells]:
        for cell, header, width in zip(row, headers, widths, strict=True):
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if header.startswith(">") else "left", width)
        line = Text("  ").join(row)
        line.rstrip()
        out.print(line, soft_wrap=True)


def print_list(
    name: str, found: list[Any], limit: int, json: bool, table: Callable[[Any], None], empty: str
) -> None:
    """Up to `limit` of what was found, as JSON or with `table`. With none, it says `empty`."""
    if json:
        print_json({name: found[:limit]})
    elif not found:
        say(empty)
    else:
        table(found[:limit])
        if len(found) > limit:
            say("There are more: raise --limit to see them.", stderr=True)


def _cell(value: Cell) -> Text:
    return value if isinstance(value, Text) else Text(one_line(value or "-", 160))


def progress(amount: ProgressColumn, *, hidden: bool = False) -> AbstractContextManager[Progress]:
    """A bar on standard error, drawn only when a person is watching."""
    columns = ("{task.description}", BarColumn(), amount, TimeElapsedColumn())
    bar = Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False)
    # Not `disable`: with it, rich 13 still prints an empty line.
    return bar if sys.stderr.isatty() and not hidden else nullcontext(bar)


def duration(ms: float | None) -> str:
    if ms is None:
        return "-"
    if ms < 999.5:
        return f"{ms:.0f}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def moment(at_ms: int) -> str:
    """A time in the local zone, without the date if it is today."""
    try:
        at = datetime.fromtimestamp(at_ms / 1000)
    except (ValueError, OverflowError, OSError):
        return str(at_ms)
    return f"{at:%H:%M:%S}" if at.date() == datetime.now().date() else f"{at:%Y-%m-%d %H:%M}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "-"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"


def cost(amount: float | None, unpriced_calls: int) -> str:
    """A sum of costs, which is a lower bound if some calls have no price."""
    if amount is None:
        return "unknown" if unpriced_calls else "-"
    return f"at least {dollars(amount)}" if unpriced_calls else dollars(amount)


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"
