"""Coding agents: how each is connected to a hub, and how its hooks become events."""
