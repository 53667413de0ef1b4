"""Finds credentials, and masks them."""
