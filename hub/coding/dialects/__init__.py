"""Coding agents: Claude Code, Codex, Gemini CLI and opencode.

Each program's module is a thin mapping from its payloads to calls on one `Tracker`, which knows
what a session has open and turns those calls into events. The tracker does no I/O and reads no
clock. Each prompt is a run, and each sub-agent is a child run.
"""
