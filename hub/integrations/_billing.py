"""What every integration decides in the same way about a request's cost."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Unpack

from hub.client import ModelCall, Run
from hub.client.integration import guarded, is_cancellation
from hub.parsing.usage import Billed

# After an error whose class has one of these in its name, the vendor may have done the work.
_BILLABLE_ERRORS = (
    *("Timeout", "ReadError", "RemoteProtocol"),
    *("FinishReason", "ModelBehavior", "Validation", "Parser", "Decode", "ModelRetry"),
)


def may_be_billed(error: BaseException) -> bool:
    """Whether a failed request has an unknown cost. One that was refused or never sent is free."""
    # The SDKs have one class for every broken connection, so its cause tells when it broke.
    kinds = (*type(error).__mro__, type(error.__cause__))
    names = " ".join(kind.__name__ for kind in kinds)
    return is_cancellation(error) or any(word in names for word in _BILLABLE_ERRORS)


@guarded
def report_apart(
    run: Run, asked: str | None, provider: str | None, work: Iterable[tuple[str | None, Billed]]
) -> None:
    """Report each piece of work as a call of its own, since its model and size set its price."""
    for model, billed in work:
        call = run.model_call(model or asked, provider=provider, admit=False)
        call.usage(**billed)
        call.end()


class Bill:
    """What a vendor said of a request that a framework's model call stands for.

    A framework passes on only some of that, and may hold back a tool's arguments until they are
    whole. So the SDK's response is read into this, in place of a call of its own.
    """

    model: str | None = None
    response_id: str | None = None
    cost_usd: float | None = None
    output: str | None = None
    stop_reason: str | None = None
    tool_calls: Sequence[Any] | None = None

    def __init__(self, call: "ModelCall | Bill", provider: str | None) -> None:
        self._call, self.provider = call, provider
        # None until the response has been read that far. Empty if it is known to have no counts.
        self.billed: Billed | None = None
        self.apart: list[tuple[str | None, Billed]] = []

    def token(self, text: str, *, thinking: bool = False) -> None:
        if thinking:
            self.progress("thinking")

    def progress(self, message: str | None = None) -> None:
        self._call.progress(message)

    def usage(self, **billed: Unpack[Billed]) -> None:
        self.billed = billed


class Bills:
    """Collects the bills of the requests that are made for one model call."""

    def __init__(self, call: ModelCall | Bill) -> None:
        self.call = call
        self.found: list[Bill] = []
        # A task that was started meanwhile keeps its context, but no longer works for this call.
        self.is_open = True

    @contextmanager
    def collecting(self) -> Iterator[None]:
        token = _collecting.set(self)
        try:
            yield
        finally:
            _collecting.reset(token)


_collecting = ContextVar[Bills | None]("hub.integrations.bills", default=None)


def is_collecting() -> bool:
    bills = _collecting.get()
    return bills is not None and bills.is_open


def open_bill(provider: str | None) -> Bill | None:
    """A bill for the request that this code is about to make, if a call is collecting them."""
    bills = _collecting.get()
    if bills is None or not bills.is_open:
        return None
    bills.found.append(Bill(bills.call, provider))
    return bills.found[-1]
