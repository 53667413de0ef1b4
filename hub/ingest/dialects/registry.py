"""Every dialect that the hub speaks, as `module:class`. A new one needs only its line here."""

from pkgutil import resolve_name

from hub.ingest.dialects.base import Dialect

DIALECTS: list[type[Dialect]] = [
    resolve_name("hub.ingest.dialects.native:Native"),
    resolve_name("hub.ingest.dialects.agentfootprint:Agentfootprint"),
    resolve_name("hub.coding.dialects.claude_code:ClaudeCode"),
    resolve_name("hub.coding.dialects.codex:Codex"),
    resolve_name("hub.coding.dialects.gemini_cli:GeminiCli"),
    resolve_name("hub.coding.dialects.opencode:Opencode"),
    resolve_name("hub.coding.dialects.logs:OtlpLogs"),
    resolve_name("hub.ingest.dialects.otlp.dialect:OtlpTraces"),
    resolve_name("hub.ingest.dialects.ag_ui.dialect:AgUi"),
]
