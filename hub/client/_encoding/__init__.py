"""Turns the values and events of an agent into bytes. It does no I/O."""
