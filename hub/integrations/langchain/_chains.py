"""Follows the chains that a handler is not attached to, to learn whether a failure was final.

A handler that is attached to a model hears nothing of the retry or fallback around it. So one more
handler follows every chain in the process. It reports nothing, and keeps only who runs inside whom.
"""

import functools
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from hub.client import Client
from hub.client.integration import Invocation, guarded, is_cancellation


@dataclass(eq=False)
class Chain:
    parent: "Chain | None"
    ended: bool = False
    # Runs that failed inside it, which another attempt may yet continue.
    failed: list[tuple[Client, Invocation, BaseException]] = field(default_factory=list)

    def take_failed(self, client: Client) -> Invocation | None:
        """The run that an earlier attempt left in this chain, or in one around it."""
        for entry in list(self.failed):
            if entry[0] is client:
                self.failed.remove(entry)
                return entry[1]
        return self.parent.take_failed(client) if self.parent else None


# LangChain holds a chain's id for as long as it runs, so one that never ends is forgotten too.
_chains = WeakKeyDictionary[UUID, Chain]()


def parent_in_context() -> UUID | None:
    """The step that the calling code runs in."""
    config = var_child_runnable_config.get() or {}
    return getattr(config.get("callbacks"), "parent_run_id", None)


def enclosing_chain(parent_id: UUID | None) -> Chain | None:
    parent_id = parent_id or parent_in_context()
    return _chains.get(parent_id) if parent_id else None


def fail(chain: Chain | None, client: Client, invocation: Invocation, error: BaseException) -> None:
    """End a run with an error, unless a chain around it may still recover from that."""
    if chain is None or chain.ended or is_cancellation(error):
        invocation.end(error, wait=True)
    else:
        chain.failed.append((client, invocation, error))


class _ChainFollower(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = True

    @guarded
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **about: Any) -> None:
        _chains[run_id] = Chain(enclosing_chain(about.get("parent_run_id")))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        _end(run_id, recovered=True)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        _end(run_id, recovered=False)


@guarded
def _end(run_id: UUID, *, recovered: bool) -> None:
    if (chain := _chains.pop(run_id, None)) is not None:
        chain.ended = True
        while chain.failed:
            client, invocation, error = chain.failed.pop()
            if recovered:
                invocation.finish(None, wait=True)
            else:
                fail(chain.parent, client, invocation, error)


@functools.cache
def follow_chains() -> None:
    follower = _ChainFollower()
    variable = ContextVar[BaseCallbackHandler | None]("livehub.chains", default=follower)
    register_configure_hook(variable, inheritable=True)
