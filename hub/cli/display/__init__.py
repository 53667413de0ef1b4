"""Draws runs, waits and live state on a terminal."""
