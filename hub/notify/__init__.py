"""Brings alert changes to webhooks and chat services, at least once.

A courier serves one target: its outbox says what is owed, its schedule says what to send when,
and its transport sends it.
"""
