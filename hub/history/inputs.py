"""Stores what models were sent: each distinct value once, for as long as some call has it.

`input_values` holds messages and parts by their digest. `input_slots` numbers the values of one
conversation in the order that they first came, so a call's row lists even a long conversation as a
few ranges of slots. A reference to an earlier input is resolved as the row is written, so deleting
the earlier run takes nothing from a later one. What a reference cannot find is kept as a gap.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from hub.engine.changes import InputChange
from hub.history.sql import decode, encode, insert, json_text, select_all
from hub.parsing.compaction import digest, outside, shared_ranges
from hub.parsing.decode import Json
from hub.wire.history import CallPlace, InputChanges
from hub.wire.inputs import split_input

# Stands for a slot or a value that the hub never had.
_GAP = 0
_MISSING = "the producer referred to an earlier input that the hub does not have"
# Ranges can name one large value many times over, so the size of an answer needs its own limit.
_MAX_READ_BYTES = 64 * 1024 * 1024


class _Layout(msgspec.Struct, array_like=True):
    """A row's body: each part's slot, and each range of messages as its first slot and length."""

    parts: dict[str, int]
    messages: list[tuple[int, int]] | None


class _Stored(NamedTuple):
    """An input as the ids of its values, beside their slots."""

    conversation: int
    layout: _Layout
    parts: dict[str, int]
    messages: list[int]
    slots: list[int]


class StoredInput(NamedTuple):
    input: Json
    complete: bool
    size: int


_layout = msgspec.json.Decoder(_Layout).decode
_NOTHING = _Stored(0, _Layout({}, None), {}, [], [])


def write(db: sqlite3.Connection, changes: Iterable[InputChange]) -> set[str]:
    """Store inputs, and return the sources that referred to something the hub does not have."""
    return {change.source for change in changes if not _write(db, change)}


def _write(db: sqlite3.Connection, change: InputChange) -> bool:
    run, ref = change.run, change.ref
    key = [run.agent, run.session_id] if run.session_id else run.id
    conversation = int.from_bytes(digest(encode(key))[:6])
    base = _NOTHING
    if ref is not None and ref.base is not None:
        base = _latest(db, "source = ? AND name = ?", change.source, ref.base)
    parts, messages = _resolve(db, change, base)
    if base.conversation != conversation:
        base = _latest(db, "conversation = ?", conversation)
    layout = _lay_out(db, conversation, base, parts, messages)
    db.execute(
        "REPLACE INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(change.serial, run.n, change.call, change.event, conversation),
            *(change.source, ref and ref.id, encode(layout)),
        ),
    )
    return _GAP not in (*parts.values(), *(messages or ()))


def _resolve(
    db: sqlite3.Connection, change: InputChange, base: _Stored
) -> tuple[dict[str, int], list[int] | None]:
    """The ids of all of an input's values: those that it brings, and those of its base."""
    new_parts, new_messages = split_input(change.input)
    ids = _store_values(db, [*new_parts.values(), *(new_messages or ())])
    parts, brought = dict(zip(new_parts, ids, strict=False)), ids[len(new_parts) :]
    ref = change.ref
    ranges = ref.ranges if ref else ()
    if ref is not None:
        parts = {name: base.parts.get(name, _GAP) for name in ref.parts} | parts
    messages: list[int] = []
    used = 0
    for at, start, count in ranges:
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
    return [ids[key] for key in digests]


def _lay_out(
    db: sqlite3.Connection,
    conversation: int,
    before: _Stored,
    parts: dict[str, int],
    messages: list[int] | None,
) -> _Layout:
    """Give each value a slot: the one that it had in the input before, or else a new one."""
    query = "SELECT coalesce(max(slot), 0) FROM input_slots WHERE conversation = ?"
    (last,) = db.execute(query, (conversation,)).fetchone()
    added: list[tuple[int, int, int]] = []

    def new_slot(value: int) -> int:
        if value == _GAP:
            return _GAP
        added.append((conversation, last + len(added) + 1, value))
        return added[-1][1]

    part_slots = {
        name: before.layout.parts[name] if before.parts.get(name) == value else new_slot(value)
        for name, value in parts.items()
    }
    values = messages or []
    slots, ranges = [_GAP] * len(values), shared_ranges(before.messages, values)
    for at, start, count in ranges:
        slots[at : at + count] = before.slots[start : start + count]
    for place in outside(ranges, len(values)):
        slots[place] = new_slot(values[place])
    insert(db, "INSERT INTO input_slots", added)
    return _Layout(part_slots, None if messages is None else list(_as_ranges(slots)))


def _as_ranges(slots: list[int]) -> Iterator[tuple[int, int]]:
    for _, group in groupby(enumerate(slots), lambda p: None if p[1] == _GAP else p[1] - p[0]):
        members = list(group)
        yield members[0][1], len(members)


def _latest(db: sqlite3.Connection, where: str, *values: Any) -> _Stored:
    query = f"SELECT conversation, body FROM inputs WHERE {where} ORDER BY serial DESC LIMIT 1"
    if (row := db.execute(query, values).fetchone()) is None:
        return _NOTHING
    conversation, layout = row[0], _layout(row[1])
    slots: list[int] = []
    for first, count in layout.messages or ():
        slots += [_GAP] * count if first == _GAP else range(first, first + count)
    query = """SELECT json_array(slot, value) AS row FROM input_slots
        WHERE conversation = ? AND slot IN (SELECT value FROM json_each(?))"""
    held = dict(select_all(db, query, conversation, json_text([*layout.parts.values(), *slots])))
    parts = {name: held.get(slot, _GAP) for name, slot in layout.parts.items()}
    return _Stored(conversation, layout, parts, [held.get(slot, _GAP) for slot in slots], slots)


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
