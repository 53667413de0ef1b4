"""What `livehub connect` writes into each coding agent's settings, and how it takes it out."""

from hub.coding.connect import claude_code, codex, gemini_cli, opencode
from hub.coding.connect.program import Program

PROGRAMS: tuple[Program, ...] = (
    claude_code.PROGRAM,
    codex.PROGRAM,
    gemini_cli.PROGRAM,
    opencode.PROGRAM,
)
