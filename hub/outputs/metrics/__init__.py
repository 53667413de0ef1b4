"""Figures about the hub's own activity."""
