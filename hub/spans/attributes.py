"""What each tracing convention calls the same thing. The first name that a span has counts.

The conventions are OpenTelemetry's GenAI (`gen_ai.`), OpenInference (`llm.`, `tool.`), OpenLLMetry
(`traceloop.`), Google ADK (`gcp.vertex.agent.`) and the Vercel AI SDK's older spans (`ai.`).
"""

from typing import Literal

Role = Literal["agent", "llm", "tool", "other"]

# What `frameworks.py` says where no convention has a name for it.
ROLE = "livehub.role"
APPROVAL = "livehub.approval"
NAMES_ITS_AGENT = "livehub.agent_above"
# Every call that Google ADK traces has this.
ADK_EVENT = "gcp.vertex.agent.event_id"

OPERATIONS: dict[str | None, Role] = {
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "chat": "llm",
    "text_completion": "llm",
    "generate_content": "llm",
    "execute_tool": "tool",
    "retrieval": "tool",
}
# LiteLLM names the function that was called.
_LITELLM_CALLS: dict[str | None, Role] = {
    prefix + name: "llm"
    for name in ("completion", "text_completion", "responses", "generate_content")
    for prefix in ("", "a")
}
# By attribute, and then by its value.
ROLES: dict[str, dict[str | None, Role]] = {
    ROLE: {"agent": "agent", "other": "other"},
    "gen_ai.operation.name": OPERATIONS,
    "openinference.span.kind": {
        "AGENT": "agent",
        "LLM": "llm",
        "TOOL": "tool",
        "RETRIEVER": "tool",
    },
    "traceloop.span.kind": {"workflow": "agent", "agent": "agent", "tool": "tool"},
    "llm.request.type": {"chat": "llm", "anthropic_messages": "llm", **_LITELLM_CALLS},
    "ai.operationId": {
        "ai.generateText": "agent",
        "ai.streamText": "agent",
        "ai.generateObject": "agent",
        "ai.streamObject": "agent",
        "ai.generateText.doGenerate": "llm",
        "ai.streamText.doStream": "llm",
        "ai.generateObject.doGenerate": "llm",
        "ai.streamObject.doStream": "llm",
        "ai.toolCall": "tool",
    },
}

AGENT = (
    "gen_ai.agent.name",
    "agent.name",
    "gen_ai.workflow.name",
    "traceloop.workflow.name",
    "ai.telemetry.functionId",
)
SESSION = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
SESSION_IN_METADATA = ("sessionId", "session_id", "threadId", "thread_id")
USER = ("user.id", "enduser.id")
TAGS = ("tag.tags", "tags")
METADATA_PREFIXES = (
    "metadata.",
    "traceloop.association.properties.",
    "ai.telemetry.metadata.",
    "ai.settings.context.",
)
# What LangChain, LangGraph and LiteLLM put among their user's metadata.
INTERNAL_METADATA = (
    *("langgraph_", "ls_", "lc_", "checkpoint_", "_"),
    *("usage_object", "applied_guardrails", "requester_", "user_api_key_hash"),
)

TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
TOOL_CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "traceloop.entity.input",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "gen_ai.retrieval.query.text",
)
TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "gen_ai.retrieval.documents",
    "output.value",
    "traceloop.entity.output",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
)

ANSWERING_MODEL = ("gen_ai.response.model", "ai.response.model")
RESPONSE_ID = ("gen_ai.response.id", "ai.response.id")
MODEL = ("gen_ai.request.model", "llm.model_name", "ai.model.id")
PROVIDER = (
    "gen_ai.provider.name",
    "gen_ai.system",
    "llm.provider",
    "llm.system",
    "ai.model.provider",
)
# These name themselves where the model's provider belongs.
NO_PROVIDERS = ("strands-agents", "gcp.vertex.agent", "gateway", "crewai")
# An instrumentation of these vendors' SDKs names the vendor, whichever host the SDK is pointed at.
SDK_VENDORS = ("openai", "anthropic")
BASE_URL = "gen_ai.openai.api_base"
HOST, PORT = "server.address", "server.port"
STOP_REASON = (
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "gen_ai.completion.0.finish_reason",
    "ai.response.finishReason",
)
COST = ("operation.cost", "llm.cost.total", "gen_ai.usage.cost")
PARAMETERS = (
    *("temperature", "top_p", "top_k", "max_tokens", "frequency_penalty", "presence_penalty"),
    *("stop_sequences", "seed", "reasoning_effort"),
)
# `gen_ai.aggregated_usage.*` is left out: it repeats the usage of an agent's model calls.
USAGE = {
    "input": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
    ),
    "output": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cacheRead": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.cached_tokens",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "cacheWrite": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_write_tokens",
        "gen_ai.usage.input_tokens.cache_write",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "thinking": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.output_tokens.reasoning",
        "gen_ai.usage.details.reasoning_tokens",
        "gen_ai.usage.details.thoughts_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "ai.usage.outputTokenDetails.reasoningTokens",
        "ai.usage.reasoningTokens",
    ),
    "cacheWrite1h": (
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "livehub.usage.cache_write_1h.input_tokens",
    ),
    "inputAudio": (
        "gen_ai.usage.audio.input_tokens",
        "gen_ai.usage.details.input_audio_tokens",
        "llm.token_count.prompt_details.audio",
    ),
    "outputAudio": (
        "gen_ai.usage.audio.output_tokens",
        "gen_ai.usage.details.output_audio_tokens",
        "llm.token_count.completion_details.audio",
    ),
    "webSearches": ("gen_ai.usage.details.web_search_requests", "livehub.usage.web_searches"),
}
TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
# Another hub's mark on a cost that is only a lower bound.
COST_PARTIAL = "livehub.cost_partial"
# OpenInference keeps the vendor's whole response here.
RESPONSE = "output.value"
