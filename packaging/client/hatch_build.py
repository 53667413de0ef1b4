"""Builds livehub-client from the hub's own source files."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Whole packages, so that a new module needs no entry here. Import-linter keeps them from importing
# the rest of the hub.
_PATTERNS = (
    "hub/__init__.py",
    "hub/client/**/*.py",
    "hub/integrations/**/*.py",
    "hub/network/**/*.py",
    "hub/parsing/**/*.py",
    "hub/spans/**/*.py",
    "hub/wire/**/*.py",
)


class SharedSources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        # A source archive has the files beside this one. A clone has them at its top.
        top = here if (here / "hub").is_dir() else here.parent.parent
        for pattern in _PATTERNS:
            for path in top.glob(pattern):
                build_data["force_include"][str(path)] = path.relative_to(top).as_posix()
