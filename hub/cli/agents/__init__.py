"""What `livehub connect` writes into each coding agent's settings, and how it takes it out."""

from hub.cli.agents import claude_code, codex, gemini_cli, opencode
from hub.cli.agents.program import Program

PROGRAMS: tuple[Program, ...] = (
    claude_code.PROGRAM,
    codex.PROGRAM,
    gemini_cli.PROGRAM,
    opencode.PROGRAM,
)
