"""Reads history. Nothing here writes."""
