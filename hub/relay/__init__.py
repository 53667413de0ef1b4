"""Holds only `hook.py`, whose path is in users' settings. Its relay is in `hub.coding.relay`."""
