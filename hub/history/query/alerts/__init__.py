"""Finds alerts, incidents and deliveries."""
