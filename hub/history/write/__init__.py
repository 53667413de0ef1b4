"""Turns the fold's changes into rows and checkpoints."""
