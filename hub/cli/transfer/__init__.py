"""Moves events between files and a hub."""
