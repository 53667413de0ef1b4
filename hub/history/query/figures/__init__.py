"""Figures over many runs: usage, errors and comparisons."""
