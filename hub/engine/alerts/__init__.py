"""Alerts: the rules that raise them, their life, and how far they have been delivered."""
