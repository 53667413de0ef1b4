"""What the integrations for agent frameworks decide in the same way: labels, streams and cost."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from hub.client import Client, ModelCall, default_client
from hub.client.integration import guarded
from hub.integrations._billing import may_be_billed
from hub.parsing.usage import Billed

# The hub takes 64, and a run also has `runtime` and those of its parent.
_MAX_LABELS = 48
_MAX_LABEL_CHARS = 256
_USER_NAMES = ("user_id", "userId", "langfuse_user_id")
# Settings also hold headers and keys, so only those that are named here are reported.
_PARAMETERS = frozenset(
    {
        *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences"),
        *("max_tokens", "max_completion_tokens", "max_output_tokens"),
        *("frequency_penalty", "presence_penalty", "service_tier", "verbosity"),
        *("reasoning", "reasoning_effort", "thinking", "openai_reasoning_effort"),
        *("anthropic_thinking", "tool_choice", "parallel_tool_calls", "response_format"),
    }
)
# A stream begins with so many events that only announce the answer and its first part.
_OPENING_EVENTS = 2


@guarded
def labels(
    client: Client | None, metadata: Mapping[str, Any] | None, tags: Iterable[str] = ()
) -> dict[str, str]:
    """Metadata's short plain values, with the user's id as `userId`, and the tags as `tags`."""
    # Metadata may say anything, so it counts as content.
    if not (client or default_client()).content:
        return {}
    found = {"tags": ",".join(sorted(set(tags)))}
    for name, value in (metadata or {}).items():
        if isinstance(value, bool):
            found[str(name)] = str(value).lower()
        elif name in _USER_NAMES and value is not None:
            found = {"userId": str(value), **found}
        elif isinstance(value, str | int | float) or type(value).__name__ == "UUID":
            found[str(name)] = str(value)
    found.pop("runtime", None)
    short = ((k, v) for k, v in found.items() if v and max(len(k), len(v)) <= _MAX_LABEL_CHARS)
    return dict(islice(short, _MAX_LABELS))


def parameters(settings: Mapping[str, Any] | None) -> dict[str, Any] | None:
    given = (settings or {}).items()
    known = {name: value for name, value in given if name in _PARAMETERS and value is not None}
    return known or None


class Stream:
    """Reports what one model call streams, so that it counts as stalled only when it is."""

    def __init__(self, call: ModelCall) -> None:
        self.call = call
        # What the vendor's own response said, where the integration can see that.
        self.billed: Billed = {}
        self._has_output = False
        self._other_events = 0

    def text(self, text: str, *, thinking: bool = False) -> None:
        self._has_output = True
        self.call.token(text, thinking=thinking)

    def arguments(self) -> None:
        self._has_output = True
        self.call.progress("writing a tool's arguments")

    def other(self) -> None:
        """An event with nothing to show, such as reasoning that the vendor keeps back."""
        self._other_events += 1
        # The hub allows longer for the first output, and a model may think in silence until then.
        if self._has_output or self._other_events > _OPENING_EVENTS:
            self._has_output = True
            self.call.progress("working")

    def on_error(self, error: BaseException) -> None:
        """A request that was refused cost nothing. The cost of other failures stays unknown."""
        if not self._has_output and not may_be_billed(error):
            self.call.cost_usd = 0
