"""Learns which model answered, and whose it is, from the `openai` client under the SDK.

The SDK tells its hooks neither, and a deployment's or a proxy's name for a model has no price.
"""

import functools
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from openai import AsyncStream
from openai.resources.chat.completions import AsyncCompletions
from openai.resources.responses import AsyncResponses

from hub.client.integration import guarded
from hub.integrations._frameworks import Stream
from hub.integrations._providers import provider_at
from hub.integrations.openai_agents._report import current_report, in_guardrail
from hub.parsing.usage import read_openai


@functools.cache
def watch_answers() -> None:
    for resource in (AsyncCompletions, AsyncResponses):
        resource.create = _watching(resource.create)  # type: ignore[method-assign]


def _watching(create: Callable[..., Any]) -> Any:
    @functools.wraps(create)
    async def create_and_note(resource: Any, *args: Any, **request: Any) -> Any:
        response = await create(resource, *args, **request)
        _note(getattr(resource, "_client", None), request.get("model"), response)
        return response

    return create_and_note


@guarded
def _note(http: Any, asked: Any, response: Any) -> None:
    report = current_report.get()
    stream = report.stream if report and report.invocation.model_call else None
    if stream is None or in_guardrail() or not (stream.call.model or "").endswith(str(asked)):
        return
    stream.call.provider = provider_at(getattr(http, "base_url", None)) or stream.call.provider
    _note_chunk(stream, response)
    _note_usage(stream, response)
    # A stream has no public way to be read twice. Without this one, the asked name stands.
    if isinstance(response, AsyncStream) and "_iterator" in vars(response):
        vars(response)["_iterator"] = _noting(stream, vars(response)["_iterator"])


async def _noting(stream: Stream, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    async with aclosing(chunks):
        async for chunk in chunks:
            _note_chunk(stream, chunk)
            _note_usage(stream, chunk)
            yield chunk


@guarded
def _note_usage(stream: Stream, chunk: Any) -> None:
    """The SDK's own usage leaves out audio and the service tier."""
    answer = getattr(chunk, "response", chunk)
    if getattr(answer, "usage", None) is not None:
        stream.billed = read_openai(answer.model_dump(warnings=False)) or stream.billed


@guarded
def _note_chunk(stream: Stream, chunk: Any) -> None:
    stream.call.model = getattr(chunk, "model", None) or stream.call.model
    # With `buffer_streamed_tool_calls`, the SDK passes none of these on.
    deltas = (getattr(choice, "delta", None) for choice in getattr(chunk, "choices", None) or ())
    if any(delta and delta.tool_calls for delta in deltas):
        stream.arguments()
