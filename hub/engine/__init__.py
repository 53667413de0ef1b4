"""The fold: a pure function from log entries to state and changes.

It does no I/O, never awaits, reads no clock and looks nothing up. Whatever it needs comes in a
record: the time, the settings, even the prices of models. So the same entries always give the same
state, the same alerts and the same ids. That lets a restart replay the end of the log, and lets the
nodes of a cluster agree without talking to each other.

Start with `engine.py`, which takes each record, and `runs/lifecycle.py`, which has a run's states.
"""
