"""Blocks: which are in force, what each source is told, and which sources enforce them."""
