"""A session's model calls. Each token that Claude Code has counted is reported once.

Only the main agent's requests are streamed. Of a sub-agent's, the input is known at once. The rest,
and Claude Code's own requests, show only in the totals that come with each answer. Those also
have its own prices, which know a new model before the hub's list does.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from hub.client import ModelCall, Run
from hub.integrations._billing import Bill, report_apart
from hub.integrations._inputs import Json
from hub.integrations.anthropic import Messages
from hub.parsing.usage import Billed, read_anthropic

_PROVIDER = "anthropic"
# The name of the model in a message that Claude Code wrote itself, such as for an error.
_NO_MODEL = "<synthetic>"
_COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "web_searches")
# What each kind of token costs beside one of input, on any of Anthropic's models. The cached kinds
# are parts of the input, so theirs is the difference.
_WEIGHTS = {
    "input": 1,
    "output": 5,
    "cache_read": -0.9,
    "cache_write": 0.25,
    "cache_write_1h": 0.75,
}


class _Counted(Bill):
    """Passes a stream's tokens on to its call, and keeps its usage for the totals."""

    def __init__(self, call: ModelCall) -> None:
        super().__init__(call, _PROVIDER)
        self.call, self.model = call, call.model

    def token(self, text: str, *, thinking: bool = False) -> None:
        self.call.token(text, thinking=thinking)


class Models:
    def __init__(self) -> None:
        self.model: str | None = None
        self._request: tuple[Run, _Counted, Messages] | None = None
        self._seen_ids: set[str] = set()
        # By model: what has been reported since the last totals, and those totals.
        self._reported: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._totals: dict[str, Counter[str]] | None = None
        self._costs: dict[str, float] = {}
        # The main agent's calls since the last totals, with their weights.
        self._unsettled: list[tuple[ModelCall, float]] = []
        self._has_unknown_output = False

    def begin_at(self, model_usage: Json) -> None:
        self._costs = {model: usage["costUSD"] for model, usage in model_usage.items()}
        self._totals = {model: _counts(usage) for model, usage in model_usage.items()}

    def on_request(self, run: Run) -> None:
        if self._request is None:
            counted = _Counted(run.model_call(self.model, provider=_PROVIDER))
            self._request = run, counted, Messages(counted)

    def on_event(self, run: Run, event: Json) -> None:
        if event["type"] == "message_start":
            if self._request is not None and self._request[1].output == "":
                self.end_request("the stream ended before the answer did")
            self.on_request(run)
            self._seen_ids.add(event["message"]["id"])
        if self._request is not None:
            _, counted, exchange = self._request
            counted.output = ""
            exchange.read_event(event)
            if exchange.done:
                self.end_request(exchange.error)

    def end_request(self, error: BaseException | str | None) -> None:
        if self._request is None:
            return
        (run, counted, exchange), self._request = self._request, None
        exchange.finish()
        call = counted.call
        call.model, call.stop_reason = counted.model, counted.stop_reason
        call.output, call.tool_calls = counted.output, counted.tool_calls
        call.response_id = counted.response_id
        call.usage(**(counted.billed or {}))
        report_apart(run, call.model, _PROVIDER, exchange.billed_apart)
        for model, billed in [(None, counted.billed or {}), *exchange.billed_apart]:
            self._count(model or call.model, billed)
        if counted.billed:
            call.provisional = True
            self._unsettled.append((call, _weight(counted.billed)))
        call.end(error)

    def on_message(self, run: Run, frame: Json) -> None:
        """A message comes once for each of its blocks, before its output has been counted."""
        message = frame["message"]
        if message["model"] == _NO_MODEL:
            if frame.get("error") and self._request and not frame.get("parent_tool_use_id"):
                counted = self._request[1]
                # A request that was refused cost nothing.
                counted.call.cost_usd = 0 if counted.output is None else None
                self.end_request("".join(block.get("text", "") for block in message["content"]))
        elif message["id"] not in self._seen_ids:
            self._seen_ids.add(message["id"])
            billed: Billed = {**read_anthropic(message["usage"]), "output": None}
            report_apart(run, message["model"], _PROVIDER, [(None, billed)])
            self._count(message["model"], billed)
            self._has_unknown_output = True

    def _count(self, model: str | None, billed: Billed) -> None:
        counts: Json = dict(billed)
        self._reported[model or ""].update({name: counts.get(name) or 0 for name in _COUNTS})

    def settle(self, run: Run, model_usage: Json) -> None:
        """Report what the process's totals have gained beyond the calls that were seen."""
        if self._totals is None or not model_usage:
            self.give_up(run)
        else:
            self._report_rest(run, self._totals, model_usage)
        if model_usage:
            self.begin_at(model_usage)
            self._reported.clear()
        self._unsettled.clear()

    def _report_rest(self, run: Run, before: dict[str, Counter[str]], model_usage: Json) -> None:
        gained = {
            model: _counts(usage) - before.get(model, Counter())
            for model, usage in model_usage.items()
        }
        # Each call gets its share of what Claude Code says that its model has cost.
        rates = {
            model: (usage["costUSD"] - self._costs.get(model, 0)) / _weight(gained[model])
            for model, usage in model_usage.items()
            if _is_priced_by_tokens(usage, gained[model])
        }
        for call, weight in self._unsettled:
            fitting = [rate for model, rate in rates.items() if _is_same(model, call.model or "")]
            if len(fitting) == 1:
                call.update_cost(fitting[0] * weight)
        # The totals may spell a model as it was asked for, and a message as it answered.
        for answered, counts in self._reported.items():
            for model in sorted(gained, key=lambda name: not _is_same(name, answered)):
                gained[model], counts = gained[model] - counts, counts - gained[model]
        for model, rest in gained.items():
            if rest:
                call = run.model_call(model, provider=_PROVIDER)
                call.usage(**{name: rest[name] for name in _COUNTS})  # type: ignore[arg-type]
                call.cost_usd = rates[model] * _weight(rest) if model in rates else None
                call.end()
        self._has_unknown_output = False

    def give_up(self, run: Run) -> None:
        """With no totals to compare, a call with no usage stands for what they would add."""
        if self._has_unknown_output:
            self._has_unknown_output = False
            run.model_call(self.model, provider=_PROVIDER).end()


def _weight(counts: Mapping[str, Any]) -> float:
    return float(sum(weight * (counts.get(name) or 0) for name, weight in _WEIGHTS.items()))


def _is_priced_by_tokens(usage: Json, gained: Counter[str]) -> bool:
    """Claude Code guesses the price of a model that it does not know, and says so."""
    return usage.get("costBasis") == "list" and _weight(gained) > 0 and not gained["web_searches"]


def _is_same(asked: str, answered: str) -> bool:
    return answered.startswith(asked.partition("[")[0])


def _counts(usage: Json) -> Counter[str]:
    read, written = usage["cacheReadInputTokens"], usage["cacheCreationInputTokens"]
    return Counter(
        input=usage["inputTokens"] + read + written,
        output=usage["outputTokens"],
        cache_read=read,
        cache_write=written,
        cache_write_1h=usage.get("cacheCreationEphemeral1hInputTokens", 0),
        web_searches=usage["webSearchRequests"],
    )
