"""LangChain and LangGraph: call `install()`, or pass a `LivehubHandler` among the callbacks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hub.integrations.langchain._handler import LivehubHandler, install

if TYPE_CHECKING:
    from hub.integrations.langchain._middleware import LivehubMiddleware as LivehubMiddleware
    from hub.integrations.langchain._resume import resume as resume
    from hub.integrations.langchain._resume import resume_async as resume_async

__all__ = ["LivehubHandler", "install"]

# These need the `langchain` or `langgraph` package. The rest needs only `langchain-core`.
_LAZY = {"LivehubMiddleware": "_middleware", "resume": "_resume", "resume_async": "_resume"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
