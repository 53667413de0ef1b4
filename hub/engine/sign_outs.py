"""Remembers the sessions that were signed out, until their cookies would have expired anyway.

Memory is bounded, and no session that has ended ever works again: when a name has too many, the
oldest is forgotten, and every session of that name which is as old ends with it.
"""

from hub.engine.records import SignOut
from hub.engine.state import SignOuts, State

MAX_SESSIONS_A_NAME = 1000


def add(state: State, record: SignOut) -> None:
    ended = state.sign_outs.setdefault(record.by, SignOuts())
    add_session(ended, record.session, record.expires_at, state.now)
    state.sign_outs = {
        name: each for name, each in state.sign_outs.items() if each.last_expiry > state.now
    }


def add_session(ended: SignOuts, session: str, expires_at: int, now: int) -> None:
    ended.sessions[session] = expires_at
    ended.last_expiry = max(ended.last_expiry, expires_at)
    ended.sessions = {id: at for id, at in ended.sessions.items() if at > now}
    if len(ended.sessions) > MAX_SESSIONS_A_NAME:
        oldest = min(ended.sessions, key=ended.sessions.__getitem__)
        ended.through = max(ended.through, ended.sessions.pop(oldest))


def has_ended(state: State, name: str, session: str, expires_at: int) -> bool:
    return covers(state.sign_outs.get(name), session, expires_at)


def covers(ended: SignOuts | None, session: str, expires_at: int) -> bool:
    return ended is not None and (session in ended.sessions or expires_at <= ended.through)
