"""Tells viewers and subscribers what changed, without ever waiting for one of them."""
