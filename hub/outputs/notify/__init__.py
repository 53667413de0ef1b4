"""Brings alert changes to webhooks and chat services, at least once.

Each target has a worker. Its backlog says what is still to be sent, its schedule says when, and
its transport sends it. Targets share nothing, so a dead one delays no other.
"""
