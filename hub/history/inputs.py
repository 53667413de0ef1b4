"""Stores what models were sent: each distinct value once, for as long as some call has it.

`input_values` holds messages and parts by their digest. `input_slots` numbers the values of one
conversation in the order that they first came, so a call's row lists even a long conversation as a
few ranges of slots. A reference to an earlier input is resolved as the row is written, so deleting
the earlier run takes nothing from a later one. What a reference cannot find is kept as a gap.
"""

import sqlite3
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

import msgspec

from hub.engine.changes import InputChange
from hub.history import media
from hub.history.sql import decode, encode, insert, json_text, select_all
from hub.parsing.compaction import digest, outside, shared_ranges
from hub.parsing.decode import Json
from hub.wire.events import InputRef
from hub.wire.history import CallPlace, InputChanges
from hub.wire.inputs import Input, split_input

# Stands for a slot or a value that the hub never had.
_GAP = 0
_MISSING = "the producer referred to an earlier input that the hub does not have"
# Ranges can name one large value many times over, so the size of an answer needs its own limit.
_MAX_READ_BYTES = 64 * 1024 * 1024
# A first slot, and a number of slots.
_Range = tuple[int, int]


class _Layout(msgspec.Struct, array_like=True):
    """A row's body: each part's slot, and the slots of its messages."""

    parts: dict[str, int]
    messages: list[_Range] | None


class _Row(NamedTuple):
    conversation: int
    layout: _Layout


class _NewSlots:
    """Numbers the values that one input adds to its conversation."""

    def __init__(self, db: sqlite3.Connection, conversation: int) -> None:
        query = "SELECT coalesce(max(slot), 0) FROM input_slots WHERE conversation = ?"
        self._last: int = db.execute(query, (conversation,)).fetchone()[0]
        self._conversation = conversation
        self.rows: list[tuple[int, int, int]] = []

    def add(self, value: int) -> int:
        if value == _GAP:
            return _GAP
        self._last += 1
        self.rows.append((self._conversation, self._last, value))
        return self._last


class _Stored(NamedTuple):
    """An input as the ids of its values, beside their slots."""

    layout: _Layout
    parts: dict[str, int]
    messages: list[int]
    slots: list[int]


class StoredInput(NamedTuple):
    input: Json
    complete: bool
    size: int


_layout = msgspec.json.Decoder(_Layout).decode
_NOTHING = _Stored(_Layout({}, None), {}, [], [])


def write(db: sqlite3.Connection, changes: Iterable[InputChange]) -> set[str]:
    """Store inputs, and return the sources that referred to something the hub does not have."""
    return {change.source for change in changes if not _write(db, change)}


def _write(db: sqlite3.Connection, change: InputChange) -> bool:
    run, ref = change.run, change.ref or InputRef()
    key = [run.agent, run.session_id] if run.session_id else run.id
    conversation = int.from_bytes(digest(encode(key))[:6])
    base = _find(db, "source = ? AND name = ?", change.source, ref.base)
    slots = _NewSlots(db, conversation)
    if base is not None and base.conversation == conversation and ref.ranges:
        layout = _extend(db, change.input, ref, base.layout, slots)
    else:
        parts, messages = _resolve(db, change.input, ref, _with_values(db, base))
        layout = _lay_out(_latest(db, "conversation = ?", conversation), parts, messages, slots)
    insert(db, "INSERT INTO input_slots", slots.rows)
    db.execute(
        "REPLACE INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(change.serial, run.n, change.call, change.event, conversation),
            *(change.source, ref.id, encode(layout)),
        ),
    )
    return _GAP not in (*layout.parts.values(), *(first for first, _ in layout.messages or ()))


def _extend(
    db: sqlite3.Connection, input: Input, ref: InputRef, base: _Layout, slots: _NewSlots
) -> _Layout:
    """Lay out a conversation's next turn from ranges alone, so that its length costs nothing."""
    new_parts, new_messages = split_input(input)
    ids = _store_values(db, [*new_parts.values(), *(new_messages or ())])
    new_slots = map(slots.add, ids)
    parts = {name: base.parts.get(name, _GAP) for name in ref.parts}
    parts |= {name: next(new_slots) for name in new_parts}
    earlier = base.messages or []
    places = [0, *accumulate(count for _, count in earlier)]
    ranges: list[_Range] = []
    filled = 0
    for at, start, count in ref.ranges:
        ranges += [(slot, 1) for slot in islice(new_slots, at - filled)]
        ranges += _cut(earlier, places, start, count)
        filled = at + count
    ranges += [(slot, 1) for slot in new_slots]
    return _Layout(parts, _joined(ranges) if ranges or new_messages is not None else None)


def _cut(ranges: list[_Range], places: list[int], start: int, count: int) -> Iterator[_Range]:
    """`count` slots from place `start` on. `places` has where each range begins, then the end."""
    end = start + count
    at = bisect_right(places, start) - 1
    while start < end and at < len(ranges):
        first, taken = ranges[at][0], min(end, places[at + 1]) - start
        yield _GAP if first == _GAP else first + start - places[at], taken
        start, at = start + taken, at + 1
    if start < end:
        yield _GAP, end - start


def _joined(ranges: Iterable[_Range]) -> list[_Range]:
    """The same slots, in as few ranges as can be."""
    joined: list[_Range] = []
    next_slot = None
    for first, count in ranges:
        if first == next_slot:
            joined[-1] = joined[-1][0], joined[-1][1] + count
        else:
            joined.append((first, count))
        next_slot = _GAP if first == _GAP else first + count
    return joined


def _resolve(
    db: sqlite3.Connection, input: Input, ref: InputRef, base: _Stored
) -> tuple[dict[str, int], list[int] | None]:
    """The ids of all of an input's values: those that it brings, and those of its base."""
    new_parts, new_messages = split_input(input)
    ids = _store_values(db, [*new_parts.values(), *(new_messages or ())])
    parts, brought = dict(zip(new_parts, ids, strict=False)), ids[len(new_parts) :]
    parts = {name: base.parts.get(name, _GAP) for name in ref.parts} | parts
    messages: list[int] = []
    used = 0
    for at, start, count in ref.ranges:
        before = at - len(messages)
        reused = base.messages[start : start + count]
        messages += brought[used : used + before] + reused + [_GAP] * (count - len(reused))
        used += before
    messages += brought[used:]
    return parts, messages if messages or new_messages is not None else None


def _store_values(db: sqlite3.Connection, values: list[Any]) -> list[int]:
    encoded = [encode(value) for value in values]
    digests = [digest(data).hex() for data in encoded]
    query = """SELECT json_array(digest, id) AS row FROM input_values
        WHERE digest IN (SELECT value FROM json_each(?))"""
    ids: dict[str, int] = dict(select_all(db, query, json_text(digests)))
    new = {key: data for key, data in zip(digests, encoded, strict=True) if key not in ids}
    if new:
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM input_values").fetchone()
        ids |= {key: id for id, key in enumerate(new, last + 1)}
        rows = [(ids[key], key, zlib.compress(data)) for key, data in new.items()]
        insert(db, "INSERT INTO input_values", rows)
        media.note_values(db, [(ids[key], data) for key, data in new.items()])
    return [ids[key] for key in digests]


def _lay_out(
    before: _Stored, parts: dict[str, int], messages: list[int] | None, new: _NewSlots
) -> _Layout:
    """Give each value a slot: the one that it had in the input before, or else a new one."""
    part_slots = {
        name: before.layout.parts[name] if before.parts.get(name) == value else new.add(value)
        for name, value in parts.items()
    }
    if messages is None:
        return _Layout(part_slots, None)
    slots, ranges = [_GAP] * len(messages), shared_ranges(before.messages, messages)
    for at, start, count in ranges:
        slots[at : at + count] = before.slots[start : start + count]
    for place in outside(ranges, len(messages)):
        slots[place] = new.add(messages[place])
    return _Layout(part_slots, _joined((slot, 1) for slot in slots))


def _find(db: sqlite3.Connection, where: str, *values: Any) -> _Row | None:
    query = f"SELECT conversation, body FROM inputs WHERE {where} ORDER BY serial DESC LIMIT 1"
    row = db.execute(query, values).fetchone()
    return None if row is None else _Row(row[0], _layout(row[1]))


def _latest(db: sqlite3.Connection, where: str, *values: Any) -> _Stored:
    return _with_values(db, _find(db, where, *values))


def _with_values(db: sqlite3.Connection, row: _Row | None) -> _Stored:
    if row is None:
        return _NOTHING
    conversation, layout = row
    slots: list[int] = []
    for first, count in layout.messages or ():
        slots += [_GAP] * count if first == _GAP else range(first, first + count)
    query = """SELECT json_array(slot, value) AS row FROM input_slots
        WHERE conversation = ? AND slot IN (SELECT value FROM json_each(?))"""
    held = dict(select_all(db, query, conversation, json_text([*layout.parts.values(), *slots])))
    parts = {name: held.get(slot, _GAP) for name, slot in layout.parts.items()}
    return _Stored(layout, parts, [held.get(slot, _GAP) for slot in slots], slots)


def of_call(db: sqlite3.Connection, run: int, call: int) -> StoredInput | None:
    return _assemble(db, _latest(db, "run = ? AND call = ?", run, call))


def of_event(db: sqlite3.Connection, run: int, event: int) -> StoredInput | None:
    return _assemble(db, _latest(db, "run = ? AND event = ?", run, event))


def _assemble(db: sqlite3.Connection, stored: _Stored) -> StoredInput | None:
    if stored is _NOTHING:
        return None
    ids = [*stored.parts.values(), *stored.messages]
    query = """SELECT json_array(id, hex(body)) AS row FROM input_values
        WHERE id IN (SELECT value FROM json_each(?))"""
    bodies, size = dict(select_all(db, query, json_text(ids))), 0

    def value(id: int) -> Any:
        nonlocal size
        if size > _MAX_READ_BYTES:
            return f"[cut: the input is over {_MAX_READ_BYTES} bytes]"
        data = zlib.decompress(bytes.fromhex(bodies[id]))
        size += len(data)
        return decode(data)

    input = {
        name: f"[missing: {_MISSING}]" if id == _GAP else value(id)
        for name, id in stored.parts.items()
    }
    if stored.layout.messages is not None:
        gap = {"role": "missing", "content": f"[missing: {_MISSING}]"}
        input["messages"] = [gap if id == _GAP else value(id) for id in stored.messages]
    return StoredInput(input, _GAP not in ids and size <= _MAX_READ_BYTES, size)


def changes_since_previous(db: sqlite3.Connection, run: int, call: int) -> InputChanges | None:
    """How a call's input differs from the one before it in its conversation, if there is one."""
    row = db.execute(
        """SELECT earlier.serial, runs.id, earlier.call
        FROM inputs AS this JOIN inputs AS earlier USING (conversation)
        JOIN runs ON runs.n = earlier.run
        WHERE this.run = ? AND this.call = ? AND earlier.serial < this.serial
        ORDER BY earlier.serial DESC LIMIT 1""",
        (run, call),
    ).fetchone()
    if row is None:
        return None
    old, new = _latest(db, "serial = ?", row[0]), _latest(db, "run = ? AND call = ?", run, call)
    ranges = shared_ranges(old.messages, new.messages)
    return InputChanges(
        since=CallPlace(*row[1:]),
        new_messages=[p for p in outside(ranges, len(new.messages)) if new.messages[p] != _GAP],
        removed_messages=max(0, len(old.messages) - sum(count for _, _, count in ranges)),
        changed_parts=[k for k in old.parts | new.parts if old.parts.get(k) != new.parts.get(k)],
    )


def delete_runs(db: sqlite3.Connection, among: str) -> None:
    """Delete the runs' inputs, and every value that no other call has."""
    query = f"SELECT DISTINCT conversation AS row FROM inputs WHERE run {among}"
    conversations = select_all(db, query)
    db.execute(f"DELETE FROM inputs WHERE run {among}")
    for conversation in conversations:
        query = "SELECT json(CAST(body AS TEXT)) AS row FROM inputs WHERE conversation = ?"
        layouts = msgspec.convert(select_all(db, query, conversation), list[_Layout])
        for low, high in _unused(layouts):
            slots = "FROM input_slots WHERE conversation = ? AND slot >= ? AND slot < ?"
            freed = select_all(db, f"SELECT value AS row {slots}", conversation, low, high)
            db.execute(f"DELETE {slots}", (conversation, low, high))
            db.execute(
                """DELETE FROM input_values WHERE id IN (SELECT value FROM json_each(?))
                AND NOT EXISTS (SELECT 1 FROM input_slots WHERE value = input_values.id)""",
                (json_text(freed),),
            )


def _unused(layouts: Sequence[_Layout]) -> Iterator[tuple[int, int]]:
    """The stretches of slots that none of these inputs has."""
    used = {(slot, 1) for layout in layouts for slot in layout.parts.values()}
    used.update(range_ for layout in layouts for range_ in layout.messages or ())
    end = 1
    for first, count in sorted(used):
        if first > end:
            yield end, first
        if first != _GAP:
            end = max(end, first + count)
    yield end, 2**62
