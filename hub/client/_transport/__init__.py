"""Carries events to a hub and commands back, off the agent's threads."""
