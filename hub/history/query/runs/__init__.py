"""Finds runs, and reads their calls and events."""
