"""What text of a run is searched, and where in the run a search's words are."""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from hub.history import search, search_rows
from hub.history.keys import SEARCH_BITS, number_in
from hub.history.query.filters import LEADING_WORDS, RunFilter
from hub.history.query.paging import MAX_ROWS
from hub.history.query.runs import runs
from hub.history.query.runs.recent import run_ending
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
    listed = runs.list_runs(db, wanted, page)
    matcher = _Matcher(db, wanted.q or "", [number_in(run.id) for run in listed.runs])
    for run in listed.runs:
        run.matches = matcher.best_in(number_in(run.id))
    return listed


def all_in_run(db: sqlite3.Connection, id: str, q: str) -> MatchList | None:
    if runs.find_run(db, id) is None:
        return None
    run = number_in(id)
    found = list(islice(_Matcher(db, q, [run]).each_in(run), MAX_ROWS + 1))
    matches = sorted((match for match, _ in found[:MAX_ROWS]), key=_in_order)
    return MatchList(matches, more=len(found) > MAX_ROWS)


def _in_order(match: Match) -> tuple[bool, int, bool]:
    """Spans by their number, then decisions, then the run itself."""
    return match.n is None, match.n or 0, match.decision_id is None


def _rows_with(
    db: sqlite3.Connection, phrases: list[str], numbers: list[int]
) -> dict[int, list[int]]:
    """By run, the ids of the index's rows that have all the phrases, then of those that have any.

    All the runs are asked for at once, since FTS5 reads all of a prefix's entries for each query.
    """
    by_run: dict[int, dict[int, None]] = {run: {} for run in numbers}
    if phrases and numbers:
        query = f"""SELECT rowid AS row FROM search WHERE search MATCH ?
            AND rowid >= ? AND rowid < ? AND rowid >> {SEARCH_BITS} IN {_WANTED}"""
        within = min(numbers) << SEARCH_BITS, (max(numbers) + 1) << SEARCH_BITS
        for expression in dict.fromkeys([" AND ".join(phrases), " OR ".join(phrases)]):
            for id in select_all(db, query, expression, *within, json_text(numbers)):
                by_run[id >> SEARCH_BITS][id] = None
    return {run: list(ids) for run, ids in by_run.items()}


class _Matcher:
    """Finds a search's words in some runs. The index says where to look."""

    def __init__(self, db: sqlite3.Connection, typed: str, numbers: list[int]) -> None:
        phrases = search.phrases(typed)[:LEADING_WORDS]
        self._db, self._word_count = db, len(phrases)
        self._finder = search.Finder(search.words(typed)[:LEADING_WORDS])
        self._rows = _rows_with(db, phrases, numbers)

    def best_in(self, run: int) -> list[Match]:
        """Those that have the most of the words."""
        found: list[tuple[Match, int]] = []
        whole = 0
        for match, count in self.each_in(run, _ROWS_A_LISTED_RUN):
            found.append((match, count))
            whole += count == self._word_count
            if whole == _MATCHES_A_RUN:
                break
        found.sort(key=lambda each: (-each[1], _in_order(each[0])))
        return [match for match, _ in found[:_MATCHES_A_RUN]]

    def each_in(self, run: int, most_rows: int | None = None) -> Iterator[tuple[Match, int]]:
        """Each item that has any of the words, with how many it has."""
        for item in self._candidates(run, most_rows):
            count, snippet = self._finder.find(item.text)
            if count:
                yield Match(item.n, snippet, item.decision_id or msgspec.UNSET), count

    def _candidates(self, run: int, most_rows: int | None) -> Iterator[Item]:
        db, ids, seen = self._db, self._rows[run], {search.THE_RUN}
        for id in ids[:most_rows]:
            keys = search_rows.items(db, id)
            # A span is indexed again when it ends.
            yield from items_of(db, [key for key in keys if key not in seen])
            seen.update(keys)
        if run << SEARCH_BITS in ids:
            for text in own_texts(db, [run]).values():
                yield Item(search.THE_RUN, run, text)
