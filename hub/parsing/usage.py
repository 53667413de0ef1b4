"""Reads what a vendor bills for from its response, for SDKs, frameworks and spans alike.

Whatever is billed is either counted, or named by `tier` or `other_fees`, so that the hub can mark a
cost that it cannot work out in full. `tests/parsing/test_usage.py` lists each field of the vendors'
usage types, with what becomes of it.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

Fields = Mapping[str, Any]

# Hosted tools with fees of their own, for which a response gives no amounts.
_TOOLS_WITH_FEES = ("file_search_call", "code_interpreter_call", "image_generation_call")
# Anthropic charges more to keep a request in one region.
_ANY_REGION = (None, "", "global", "not_available")


class Billed(TypedDict, total=False):
    """The arguments of `ModelCall.usage`. It is empty if the vendor gave no counts."""

    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cache_write_1h: int | None
    thinking: int | None
    input_audio: int | None
    output_audio: int | None
    web_searches: int | None
    tier: str | None
    other_fees: bool


def read_response(response: Fields) -> Billed:
    """Of a response that names its own kind. Any other gives nothing."""
    if response.get("type") == "message":
        return read_anthropic(_part(response, "usage"))
    if response.get("object") in ("response", "chat.completion"):
        return read_openai(response)
    return {}


def read_openai(response: Fields) -> Billed:
    """Of a chat completion, a chunk of one, or a response of the Responses API."""
    usage = _part(response, "usage")
    is_chat = "prompt_tokens" in usage or "completion_tokens" in usage
    input, output = ("prompt", "completion") if is_chat else ("input", "output")
    # Some servers write zeros where they have not counted.
    if not (usage.get(f"{input}_tokens") or usage.get(f"{output}_tokens")):
        return {}
    sent, made = _part(usage, f"{input}_tokens_details"), _part(usage, f"{output}_tokens_details")
    items = _objects(response.get("output"))
    kept_longer = _part(sent, "cache_write_tokens_details").get("ttl_12h_tokens")
    # A chat model for search does not say how often it searched.
    searched = is_chat and "-search" in str(response.get("model"))
    return {
        "input": usage.get(f"{input}_tokens"),
        "output": usage.get(f"{output}_tokens"),
        "cache_read": sent.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        "cache_write": sent.get("cache_write_tokens"),
        "thinking": made.get("reasoning_tokens"),
        "input_audio": sent.get("audio_tokens"),
        "output_audio": made.get("audio_tokens"),
        "web_searches": count_searches(items),
        "tier": response.get("service_tier"),
        "other_fees": bool(kept_longer) or searched or has_tool_fees(items),
    }


def read_anthropic(usage: Fields) -> Billed:
    """Of a message's `usage`, or of one of its iterations."""
    if not usage:
        return {}
    read = _count(usage, "cache_read_input_tokens")
    written = _count(usage, "cache_creation_input_tokens")
    return {
        # Anthropic counts cached tokens apart from the input.
        "input": _count(usage, "input_tokens") + read + written,
        "output": usage.get("output_tokens"),
        "cache_read": read,
        "cache_write": written,
        "cache_write_1h": _part(usage, "cache_creation").get("ephemeral_1h_input_tokens"),
        "thinking": _part(usage, "output_tokens_details").get("thinking_tokens"),
        "web_searches": _part(usage, "server_tool_use").get("web_search_requests"),
        "tier": "fast" if usage.get("speed") == "fast" else usage.get("service_tier"),
        "other_fees": usage.get("inference_geo") not in _ANY_REGION,
    }


def read_litellm(response: Fields) -> Billed:
    """LiteLLM gives every vendor's counts in OpenAI's form, and adds those that it lacks."""
    billed, usage = read_openai(response), _part(response, "usage")
    if billed:
        sent = _part(usage, "prompt_tokens_details")
        lifetimes = _part(sent, "cache_creation_token_details")
        searches = _count(_part(usage, "server_tool_use"), "web_search_requests")
        billed["cache_write"] = billed["cache_write"] or sent.get("cache_creation_tokens")
        billed["cache_write_1h"] = lifetimes.get("ephemeral_1h_input_tokens")
        billed["web_searches"] = (
            billed["web_searches"] or searches or sent.get("web_search_requests")
        )
    return billed


def read_gemini(usage: Fields, grounding: Fields | None = None) -> Billed:
    """Of `usage_metadata` and `grounding_metadata`, as Google's Python SDK names their fields."""
    input = _count(usage, "prompt_token_count") + _count(usage, "tool_use_prompt_token_count")
    thinking, total = _count(usage, "thoughts_token_count"), _count(usage, "total_token_count")
    # Other vendors' counts come in this form too, and some have the thinking among the candidates.
    output = total - input if total else _count(usage, "candidates_token_count") + thinking
    if not (input or output):
        return {}
    sent = _by_modality(usage, "prompt_tokens_details")
    made = _by_modality(usage, "candidates_tokens_details")
    traffic = str(usage.get("traffic_type") or "").lower()
    tier = traffic.removeprefix("on_demand_") or str(usage.get("service_tier") or "")
    # A search is billed by the request or by the query, as the model goes.
    is_grounded = any(value for name, value in (grounding or {}).items() if "queries" in name)
    return {
        "input": input,
        "output": output,
        "cache_read": usage.get("cached_content_token_count"),
        "thinking": thinking,
        "input_audio": sent.get("AUDIO"),
        "output_audio": made.get("AUDIO"),
        "tier": tier if tier and "unspecified" not in tier else None,
        "other_fees": is_grounded or bool(made.get("IMAGE")),
    }


def _by_modality(usage: Fields, name: str) -> dict[Any, int]:
    return {each.get("modality"): _count(each, "token_count") for each in _objects(usage.get(name))}


def read_converse(metadata: Fields) -> Billed:
    """Of the last event of a stream from Bedrock's Converse API. Strands gives any in this form."""
    usage = _part(metadata, "usage")
    input, output = _count(usage, "inputTokens"), _count(usage, "outputTokens")
    read, written = _count(usage, "cacheReadInputTokens"), _count(usage, "cacheWriteInputTokens")
    if not (input or output):
        return {}
    # Only the total tells whether this vendor counts cached tokens apart from the input.
    if input + output != usage.get("totalTokens"):
        input += read + written
    lifetimes = _objects(usage.get("cacheDetails"))
    return {
        "input": input,
        "output": output,
        "cache_read": read,
        "cache_write": written,
        "cache_write_1h": sum(_count(e, "inputTokens") for e in lifetimes if e.get("ttl") == "1h"),
        "tier": _part(metadata, "serviceTier").get("type"),
        "other_fees": _part(metadata, "performanceConfig").get("latency") == "optimized",
    }


def fallback_model(usage: Fields) -> str | None:
    """The model that answered at Anthropic, if the one that was asked for refused."""
    steps = _objects(usage.get("iterations"))
    return next((s.get("model") for s in steps if s.get("type") == "fallback_message"), None)


def iterations_apart(usage: Fields) -> list[tuple[str | None, Billed]]:
    """What Anthropic bills beside a message's own counts: compaction, advice and refused attempts.

    Each comes with its model, or None for the one that was asked for.
    """
    fallback, apart = fallback_model(usage), []
    terms = {name: usage.get(name) for name in ("speed", "service_tier", "inference_geo")}
    for step in _objects(usage.get("iterations")):
        is_attempt = step.get("type") in ("message", "fallback_message")
        if not is_attempt or (fallback and step.get("model") != fallback):
            apart.append((step.get("model"), read_anthropic({**terms, **step})))
    return apart


def count_searches(items: Iterable[Fields]) -> int:
    """The billed searches in an answer's parts. To open a page, or to look in one, is free."""
    searches = 0
    for item in items:
        if item.get("type") == "web_search_call" and item.get("status") != "failed":
            searches += _part(item, "action").get("type", "search") == "search"
        elif item.get("type") == "web_search_tool_result":
            # A search that failed has an error in place of its list.
            searches += isinstance(item.get("content"), list)
    return searches


def has_tool_fees(items: Iterable[Fields]) -> bool:
    return any(item.get("type") in _TOOLS_WITH_FEES for item in items)


def _part(whole: Fields, name: str) -> Fields:
    part = whole.get(name)
    return part if isinstance(part, Mapping) else {}


def _objects(given: Any) -> list[Fields]:
    return [each for each in given if isinstance(each, Mapping)] if isinstance(given, list) else []


def _count(usage: Fields, name: str) -> int:
    count = usage.get(name)
    return count if isinstance(count, int) else 0
