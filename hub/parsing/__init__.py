"""Reads JSON, durations, sizes and setting values as people and programs write them."""
