"""LangChain and LangGraph: call `install()`, or pass a `LivehubHandler` among the callbacks."""

from typing import TYPE_CHECKING, Any

from hub.integrations.langchain._handler import LivehubHandler, install

if TYPE_CHECKING:
    from hub.integrations.langchain._middleware import LivehubMiddleware as LivehubMiddleware

__all__ = ["LivehubHandler", "install"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Only the middleware needs the `langchain` package. The rest needs `langchain-core`.
        if name != "LivehubMiddleware":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hub.integrations.langchain._middleware import LivehubMiddleware

        return LivehubMiddleware
