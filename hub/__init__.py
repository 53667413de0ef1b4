"""Livehub: a real-time event hub for AI agents.

The public Python interface is `hub.client`, `hub.integrations` and `hub.testing`. The other
packages are the server's own and may change in any release.
"""

__version__ = "0.1.0"
