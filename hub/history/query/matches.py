"""What text of a run is searched, and where in the run a search's words are."""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from hub.history import search
from hub.history.keys import SEARCH_BITS, number_in
from hub.history.query import runs
from hub.history.query.filters import LEADING_WORDS, RunFilter
from hub.history.query.paging import MAX_ROWS
from hub.history.query.recent import run_ending
from hub.history.sql import json_text, select_all
from hub.wire.history import Match, MatchList, RunList

_MATCHES_A_RUN = 3
# A list stops looking in a run after this many rows of the index, to stay quick.
_ROWS_A_LISTED_RUN = 8
_SPAN_TEXTS = (
    *("toolName", "error", "args", "result"),
    *("content", "thinking", "userPrompt", "finalContent", "reason", "answer"),
)
_DECISION_TEXTS = ("task", "reasoning")
_RUN_TEXTS = ("name", "error", "outcome", "agent", "sessionId", "runId")
_WANTED = "(SELECT value FROM json_each(?))"


class Item(NamedTuple):
    """A span or a decision. `write/index.py` explains `key`."""

    key: int
    run: int
    text: str
    n: int | None = None
    decision_id: str | None = None


def items_of(db: sqlite3.Connection, keys: list[int]) -> Iterator[Item]:
    """Those of these spans and decisions that are still stored."""
    serials = [key for key in keys if key > 0]
    for serial, run, span in _bodies(db, "spans", "serial", "run", serials):
        yield Item(serial, run, _text_of(span, _SPAN_TEXTS), n=span["n"])
    numbers = [-key for key in keys if key < 0]
    for n, run, decision in _bodies(db, "decisions", "n", "run", numbers):
        yield Item(-n, run, _text_of(decision, _DECISION_TEXTS), decision_id=decision["id"])


def own_texts(db: sqlite3.Connection, numbers: list[int]) -> dict[int, str]:
    """The text of each of these runs that is in none of its spans and decisions."""
    texts = {}
    for n, _, run in _bodies(db, "runs", "n", "n", numbers):
        # A summary leaves out the middle of a long outcome or error.
        if any("…" in (run[name] or "") for name in ("error", "outcome")):
            whole = msgspec.to_builtins(run_ending(db, run["id"]))
            run |= {name: text for name, text in whole.items() if text}
        labels = [f"{name}:{value}" for name, value in run["labels"].items()]
        texts[n] = "\n".join([_text_of(run, _RUN_TEXTS), *labels])
    return texts


def _bodies(db: sqlite3.Connection, table: str, key: str, run: str, keys: list[int]) -> list[Any]:
    # Joined as text, which spares SQLite parsing each body.
    query = f"""SELECT '[' || {key} || ',' || {run} || ',' || CAST(body AS TEXT) || ']' AS row
        FROM {table} WHERE {key} IN {_WANTED}"""
    return select_all(db, query, json_text(keys)) if keys else []


def _text_of(body: dict[str, Any], names: tuple[str, ...]) -> str:
    values = filter(None, map(body.get, names))
    return "\n".join(map(search.values_in, values))


def list_found(db: sqlite3.Connection, wanted: RunFilter, page: runs.RunPage) -> RunList:
    """The runs that a search finds, each with its best few matches."""
    listed, words = runs.list_runs(db, wanted, page), _Words(wanted.q or "")
    for run in listed.runs:
        run.matches = words.best_in(db, number_in(run.id))
    return listed


def all_in_run(db: sqlite3.Connection, id: str, q: str) -> MatchList | None:
    if runs.find_run(db, id) is None:
        return None
    found = list(islice(_Words(q).each_in(db, number_in(id)), MAX_ROWS + 1))
    matches = sorted((match for match, _ in found[:MAX_ROWS]), key=_in_order)
    return MatchList(matches, more=len(found) > MAX_ROWS)


def _in_order(match: Match) -> tuple[bool, int, bool]:
    """Spans by their number, then decisions, then the run itself."""
    return match.n is None, match.n or 0, match.decision_id is None


class _Words:
    def __init__(self, typed: str) -> None:
        self._phrases = search.phrases(typed)[:LEADING_WORDS]
        self._finder = search.Finder(search.words(typed)[:LEADING_WORDS])

    def best_in(self, db: sqlite3.Connection, run: int) -> list[Match]:
        """Those that have the most of the words."""
        found: list[tuple[Match, int]] = []
        whole = 0
        for match, count in self.each_in(db, run, _ROWS_A_LISTED_RUN):
            found.append((match, count))
            whole += count == len(self._phrases)
            if whole == _MATCHES_A_RUN:
                break
        found.sort(key=lambda each: (-each[1], _in_order(each[0])))
        return [match for match, _ in found[:_MATCHES_A_RUN]]

    def each_in(
        self, db: sqlite3.Connection, run: int, most_rows: int = -1
    ) -> Iterator[tuple[Match, int]]:
        """Each item that has any of the words, with how many it has."""
        for item in self._candidates(db, run, most_rows):
            count, snippet = self._finder.find(item.text)
            if count:
                yield Match(item.n, snippet, item.decision_id or msgspec.UNSET), count

    def _candidates(self, db: sqlite3.Connection, run: int, most_rows: int) -> Iterator[Item]:
        """The items of the rows that have all the words, then of those that have any."""
        query = """SELECT items AS row FROM search
            WHERE search MATCH ? AND rowid >= ? AND rowid < ? LIMIT ?"""
        within = run << SEARCH_BITS, (run + 1) << SEARCH_BITS
        seen = {search.THE_RUN}
        expressions = dict.fromkeys(join.join(self._phrases) for join in (" AND ", " OR "))
        for expression in filter(None, expressions):
            for keys in select_all(db, query, expression, *within, most_rows):
                # A span is indexed again when it ends.
                yield from items_of(db, [key for key in keys if key not in seen])
                seen.update(keys)
        for text in own_texts(db, [run]).values():
            yield Item(search.THE_RUN, run, text)
