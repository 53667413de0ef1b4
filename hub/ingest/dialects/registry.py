"""Leads the routes to `node/dialects.py`."""

from pkgutil import resolve_name

DIALECTS = resolve_name("hub.node.dialects:DIALECTS")
