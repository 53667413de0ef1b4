"""A pure fold from log entries to state and changes: no I/O, no `await` and no clock.

Given the same entries, every copy of the engine reaches the same state and the same ids. That is
what lets a restart replay the log's tail, and a cluster agree without talking.
"""
