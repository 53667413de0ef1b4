"""Converts what formats 1 and 2 stored, as it is read, so that the fold sees only today's shapes.

A cluster's stream may hold old entries and an old checkpoint at any time, so neither is converted
on disk. Old rows are, in `history/backfill.py`.
"""
