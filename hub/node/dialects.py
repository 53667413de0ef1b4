"""Every dialect that the hub serves. A new one needs only its line here."""

from hub.coding.dialects.claude_code import ClaudeCode
from hub.coding.dialects.codex import Codex
from hub.coding.dialects.gemini_cli import GeminiCli
from hub.coding.dialects.opencode import Opencode
from hub.coding.dialects.telemetry import OtlpLogs, TracesBesideHooks
from hub.ingest.dialects.ag_ui.dialect import AgUi
from hub.ingest.dialects.base import Dialect
from hub.ingest.dialects.native import Native

DIALECTS: list[type[Dialect]] = [
    Native,
    ClaudeCode,
    Codex,
    GeminiCli,
    Opencode,
    OtlpLogs,
    TracesBesideHooks,
    AgUi,
]
