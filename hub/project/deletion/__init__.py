"""Deletes runs on request."""
