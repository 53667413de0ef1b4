"""Model and tool calls, for a framework that lets its integration wrap each one."""

import copy
import importlib
import sys
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, Self, TypeVar

from hub.client import Denied, ModelCall, Run
from hub.client.integration import guarded, mark_request_sent
from hub.integrations import _control as control
from hub.integrations import _edits as edits
from hub.integrations._billing import Bill, Bills, report_apart
from hub.integrations._frameworks import Stream

T = TypeVar("T")
# Gives the values that a tool gets for some arguments, as if the model had sent them, or raises.
Validate = Callable[[dict[str, Any]], Mapping[str, Any]]

# The packages beneath a framework whose responses can be read. Each has an integration of its name.
_SDKS = ("openai", "anthropic", "litellm")


class WrappedModelCall(Stream):
    """Costs what the vendor's own response says, where that can be read, and else `billed`."""

    def __init__(self, run: Run, call: ModelCall) -> None:
        super().__init__(call)
        self._run, self._bills = run, Bills(call)
        # For a model that answers with a failure, and raises nothing.
        self.error: str | None = None

    @classmethod
    async def begin(
        cls,
        run: Run,
        model: str | None,
        provider: str | None,
        input: Callable[[], Mapping[str, Any]],
        branch: str | None = None,
    ) -> Self:
        """Hold for a pause or an approval, and raise `Denied` if the model is blocked."""
        await run.checkpoint_async()
        _watch_sdks()
        call = run.model_call(model, provider=provider, input=input, branch=branch, admit=False)
        # Only the requests that are made inside `read` are its own.
        mark_request_sent(call)
        await control.require_async(call)
        return cls(run, call)

    async def read(self, chunks: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Pass the model's chunks on. The call ends with them, if it has not been ended before."""
        try:
            async with aclosing(chunks):
                while True:
                    with self._bills.collecting():
                        chunk = await anext(chunks)
                    yield chunk
        except StopAsyncIteration:
            self.end()
        except BaseException as error:
            self.on_error(error)
            self.end(error)
            raise

    def end(self, error: BaseException | str | None = None) -> None:
        if self._bills.is_open:
            self._bills.is_open = False
            self._settle()
            self.call.end(error or self.error)

    @guarded
    def _settle(self) -> None:
        self.call.usage(**self.billed)
        asked = self.call.model
        answered = [bill for bill in self._bills.found if bill.billed is not None]
        # A model may need several requests for one answer, and each has its own price.
        for bill in answered[:-1]:
            earlier = self._run.model_call(asked, provider=self.call.provider, admit=False)
            _charge(earlier, bill)
            earlier.end()
        if answered:
            _charge(self.call, answered[-1])
        for bill in answered:
            report_apart(self._run, asked, bill.provider, bill.apart)


def _charge(call: ModelCall, bill: Bill) -> None:
    call.model, call.provider = bill.model or call.model, bill.provider or call.provider
    call.usage(**(bill.billed or {}))
    call.cost_usd, call.response_id = bill.cost_usd, bill.response_id


@guarded
def _watch_sdks() -> None:
    for name in _SDKS:
        if name in sys.modules:
            importlib.import_module(f"hub.integrations.{name}").SDK.watch()


class WrappedToolCall:
    """If it `is_guarded`, it must be cleared with its final arguments, just before it runs."""

    def __init__(
        self,
        guard: control.Guard,
        run: Run,
        name: str,
        args: Any,
        id: str | None,
        branch: str | None = None,
    ) -> None:
        self._guard, self._name = copy.copy(guard), name
        self._guard.follow_blocks(run)
        self.is_guarded = self._guard.covers(name)
        self.call = run.tool_call(
            name, args, id=id, branch=branch, pending=self.is_guarded, admit=False
        )
        # What the model is to be told, once the call has been refused or edited.
        self.denial: str | None = None
        self.notice: str | None = None

    async def clear(self, args: Any, validate: Validate | None = None) -> dict[str, Any]:
        """Ask for approval if the call needs that. Raises `Denied` if it may not run.

        With `validate`, a person may replace some of the arguments, and those are returned.
        """
        replaced: dict[str, Any] = {}

        def edit(changes: dict[str, Any]) -> Any:
            assert validate is not None
            edits.check_names(changes, args)
            with edits.validating():
                valid = validate(changes)
            edits.check_kept(changes, valid)
            replaced.clear()
            replaced.update({name: valid[name] for name in changes})
            return {**args, **replaced}

        asks = await self._guard.asks_async(self._name, args)
        self.call.begin(args, exact=asks)
        answer = await self._guard.admit_async(self.call, asks, edit if validate else None)
        if not answer:
            self.denial = control.denial(answer)
            raise Denied(self.denial)
        if not answer.args:
            return {}
        self.notice = edits.notice(answer.args)
        return replaced
