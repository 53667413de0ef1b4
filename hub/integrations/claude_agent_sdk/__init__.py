"""The Claude Agent SDK: call `install()`, and every `query()` and `ClaudeSDKClient` is reported.

The SDK talks to Claude Code over a transport. Its frames are read as they pass, whether or not the
application is reading, and one `PreToolUse` hook holds or refuses tools.
"""

import dataclasses
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions
from claude_agent_sdk._internal.query import Query
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from hub.client import Client, default_client
from hub.integrations import _control as control
from hub.integrations._wrapping import wrap_method
from hub.integrations.claude_agent_sdk._session import Session
from hub.integrations.claude_agent_sdk._tools import Tools

__all__ = ["install"]

# The attribute of a transport whose partial messages only Livehub has asked for.
_HIDES_PARTIALS = "_livehub_hides_partials"


@dataclass
class _Settings:
    client: Client | None = None
    agent: str | None = None
    guard: control.Guard = dataclasses.field(default_factory=lambda: control.Guard((), None))


_settings = _Settings()


def install(
    client: Client | None = None,
    *,
    agent: str | None = None,
    approve: control.Approve = (),
    approval_timeout: float | None = control.APPROVAL_TIMEOUT,
) -> None:
    """Report every session that starts from now on. A later call replaces an earlier one.

    The tools in `approve` run only once someone approves them in the hub, within `approval_timeout`
    seconds. It holds their names, or is a function of a call's name and of its input. An approval
    allows nothing that the session's own permissions refuse.
    """
    _settings.client, _settings.agent = client, agent
    _settings.guard = control.Guard(approve, approval_timeout)
    wrap_method(SubprocessCLITransport, "__init__", _asking_for_partials)
    wrap_method(Query, "__init__", _reporting)


def _asking_for_partials(initialize: Callable[..., None]) -> Callable[..., None]:
    def with_partials(transport: Any, prompt: Any, options: ClaudeAgentOptions) -> None:
        setattr(transport, _HIDES_PARTIALS, not options.include_partial_messages)
        initialize(transport, prompt, dataclasses.replace(options, include_partial_messages=True))

    return with_partials


def _reporting(initialize: Callable[..., None]) -> Callable[..., None]:
    def reported(query: Query, *args: Any, **kwargs: Any) -> None:
        initialize(query, *args, **kwargs)
        client = _settings.client or default_client()
        session = Session(client, _settings.agent, query)
        tools = Tools(session, _settings.guard, must_hold=client.control or _settings.guard.is_on)
        tools.add_to(query)
        _listen(query.transport, session)
        start = query.initialize

        async def start_and_read_totals() -> Any:
            answer = await start()
            await session.read_totals()
            return answer

        vars(query).update(initialize=start_and_read_totals)

    return reported


def _listen(transport: Any, session: Session) -> None:
    kind = type(transport)

    async def write(data: str) -> None:
        session.on_written(data)
        await kind.write(transport, data)

    async def read_messages() -> AsyncIterator[dict[str, Any]]:
        hides_partials = getattr(transport, _HIDES_PARTIALS, False)
        try:
            async for frame in kind.read_messages(transport):
                session.on_frame(frame)
                if not (hides_partials and frame.get("type") == "stream_event"):
                    yield frame
        except BaseException as error:
            session.close(error)
            raise
        session.close("Claude Code ended before it had answered")

    async def close() -> None:
        session.close(GeneratorExit())
        await kind.close(transport)

    vars(transport).update(write=write, read_messages=read_messages, close=close)
