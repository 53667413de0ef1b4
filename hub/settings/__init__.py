"""The hub's settings: each is a flag, a `HUB_*` variable and a TOML key, in that order."""

from hub.settings.loading import load_settings
from hub.settings.options import ProjectSettings, Settings

__all__ = ["ProjectSettings", "Settings", "load_settings"]
