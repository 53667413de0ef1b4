"""Every field of the vendors' usage types is counted, marks the cost, or is known to be free."""

import typing

import pytest
from anthropic import types as anthropic
from anthropic.types import beta
from openai.types import CompletionUsage
from openai.types.responses import ResponseUsage
from pydantic import BaseModel

from hub.parsing.usage import iterations_apart, read_anthropic, read_openai, read_response

# Each field that is read, with a value that must change what the reader says.
OPENAI_READ = {
    **dict.fromkeys(["prompt_tokens", "completion_tokens"], 7),
    "prompt_tokens_details.audio_tokens": 7,
    "prompt_tokens_details.cached_tokens": 7,
    "prompt_tokens_details.cache_write_tokens": 7,
    "completion_tokens_details.audio_tokens": 7,
    "completion_tokens_details.reasoning_tokens": 7,
    **dict.fromkeys(["input_tokens", "output_tokens"], 7),
    "input_tokens_details.cached_tokens": 7,
    "input_tokens_details.cache_write_tokens": 7,
    "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens": 7,
    "output_tokens_details.reasoning_tokens": 7,
}
# These are sums or parts of other counts, and are billed at the rates of those.
OPENAI_COVERED = {
    "total_tokens",
    "prompt_tokens_details.text_tokens",
    "prompt_tokens_details.image_tokens",
    "completion_tokens_details.text_tokens",
    "completion_tokens_details.accepted_prediction_tokens",
    "completion_tokens_details.rejected_prediction_tokens",
    "input_tokens_details.cache_write_tokens_details.ttl_30m_tokens",
}
ANTHROPIC_READ = {
    **dict.fromkeys(["input_tokens", "output_tokens"], 7),
    **dict.fromkeys(["cache_read_input_tokens", "cache_creation_input_tokens"], 7),
    "cache_creation.ephemeral_1h_input_tokens": 7,
    "output_tokens_details.thinking_tokens": 7,
    "server_tool_use.web_search_requests": 7,
    "service_tier": "priority",
    "speed": "fast",
    "inference_geo": "us",
}
ANTHROPIC_COVERED = {
    # The rest of the cache's writes.
    "cache_creation.ephemeral_5m_input_tokens",
    # A fetch costs only its tokens.
    "server_tool_use.web_fetch_requests",
    # These say whether a credit was applied, and have no amount.
    *(f"fallback_credit.status.{name}" for name in ("type", "reason", "remove_to_redeem")),
    # An iteration's other fields are read as the usage's own.
    *("iterations.type", "iterations.model"),
}


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in typing.get_args(annotation) for model in models_in(inner)]


def fields_of(*models):
    for model in models:
        model.model_rebuild()
        for name, field in model.model_fields.items():
            inner = [f"{name}.{path}" for path in fields_of(*models_in(field.annotation))]
            yield from inner or [name]


def nested(path, value):
    name, _, rest = path.partition(".")
    return {name: nested(rest, value) if rest else value}


def test_no_field_of_openai_is_overlooked():
    assert set(fields_of(CompletionUsage, ResponseUsage)) - {*OPENAI_READ, *OPENAI_COVERED} == set()


def test_no_field_of_anthropic_is_overlooked():
    kinds = anthropic.Usage, anthropic.MessageDeltaUsage, beta.BetaUsage, beta.BetaMessageDeltaUsage
    known = {*ANTHROPIC_READ, *ANTHROPIC_COVERED}
    known |= {f"iterations.{path}" for path in known}
    assert set(fields_of(*kinds)) - known == set()


@pytest.mark.parametrize(("path", "value"), OPENAI_READ.items())
def test_a_field_of_openai_is_read(path, value):
    plain = {"input_tokens" if path.startswith(("input", "output")) else "prompt_tokens": 100}
    assert read_openai({"usage": plain | nested(path, value)}) != read_openai({"usage": plain})


@pytest.mark.parametrize(("path", "value"), ANTHROPIC_READ.items())
def test_a_field_of_anthropic_is_read(path, value):
    plain = {"input_tokens": 100}
    assert read_anthropic(plain | nested(path, value)) != read_anthropic(plain)


def test_only_searches_that_were_made_count():
    output = [
        {"type": "web_search_call", "status": "completed", "action": {"type": "search"}},
        {"type": "web_search_call", "status": "completed", "action": {"type": "open_page"}},
        {"type": "web_search_call", "status": "failed"},
        {"type": "file_search_call"},
    ]
    billed = read_openai({"usage": {"input_tokens": 1}, "output": output})
    assert (billed["web_searches"], billed["other_fees"]) == (1, True)


def test_the_turns_of_one_answer_are_in_its_own_counts():
    steps = [{"type": "message", "input_tokens": 5}, {"type": "message", "input_tokens": 6}]
    assert iterations_apart({"input_tokens": 11, "iterations": steps}) == []


@pytest.mark.parametrize("odd", [None, "text", 3, [None], {"input_tokens_details": 3}])
@pytest.mark.parametrize("kind", [{"type": "message"}, {"object": "response"}])
def test_an_odd_response_gives_no_tokens(kind, odd):
    assert not read_response({**kind, "usage": odd, "output": odd}).get("input")
