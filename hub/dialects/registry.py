"""Every dialect that the hub speaks, as `module:class`. A new one needs only its line here."""

from pkgutil import resolve_name

from hub.dialects.base import Dialect

DIALECTS: list[type[Dialect]] = [
    resolve_name("hub.dialects.native:Native"),
    resolve_name("hub.dialects.agentfootprint:Agentfootprint"),
    resolve_name("hub.dialects.coding.claude_code:ClaudeCode"),
    resolve_name("hub.dialects.coding.codex:Codex"),
    resolve_name("hub.dialects.coding.gemini_cli:GeminiCli"),
    resolve_name("hub.dialects.coding.opencode:Opencode"),
    resolve_name("hub.dialects.coding.logs:OtlpLogs"),
    resolve_name("hub.dialects.otlp:OtlpTraces"),
    resolve_name("hub.dialects.ag_ui:AgUi"),
]
