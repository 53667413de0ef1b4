"""One request that a model's own SDK makes, from before it is sent until its answer has been read.

It is reported as a model call, unless a framework's call already stands for it. Then it is at most
read for its bill, so that nothing counts twice.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hub.client import Client, Denied, ModelCall, Run, default_client, integration
from hub.client.integration import Invocation, guarded
from hub.integrations import _control as control
from hub.integrations._billing import Bill, is_collecting, may_be_billed, open_bill, report_apart
from hub.integrations._inputs import hosted_tools
from hub.integrations._messages import prompt
from hub.integrations._sdk.exchange import Exchange, plain


@dataclass(frozen=True)
class Asked:
    """What a request asks of whom. `exchange` knows the format of its `body`."""

    exchange: type[Exchange]
    body: Mapping[str, Any]
    model: str | None
    provider: str | None

    @property
    def streams(self) -> bool:
        return self.body.get("stream") is True


class Request:
    """Its answer is read into `exchange`. This one only fills in a bill."""

    def __init__(self, asked: Asked, call: ModelCall | Bill) -> None:
        self.asked, self.call = asked, call
        self.exchange = asked.exchange(call)
        self.ended = False

    def raise_if_cancelled(self) -> None:
        """Stop the stream's reader, if that is left to this request."""

    def fail(self, error: BaseException) -> None:
        """End it before any answer has come."""
        if not may_be_billed(error):
            self.call.cost_usd = 0
        self.end(error)

    def end(self, error: BaseException | str | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        if isinstance(error, GeneratorExit) and self.call.stop_reason:
            error = None  # The reader left once it had the whole answer.
        self.exchange.finish()
        self._close(self.exchange.error or error)

    def _close(self, error: BaseException | str | None) -> None:
        if isinstance(self.call, Bill):
            self.call.apart = self.exchange.billed_apart


class _ReportedRequest(Request):
    """Outside any run, it has a run of its own."""

    call: ModelCall

    def __init__(self, reporter: "Reporter", asked: Asked, run: Run | None) -> None:
        self._invocation = None
        if run is None:
            self._invocation = Invocation(
                reporter.client or default_client(),
                None,
                runtime=reporter.runtime,
                prompt=prompt(plain(asked.body.get(asked.exchange.messages_field))),
                controls=["cancel"] if asked.streams else [],
                enforces=integration.ABILITIES,
            )
            run = self._invocation.run
        self._run = run
        opener = reporter.client if reporter.client and not self._invocation else run
        call = opener.model_call(
            asked.model,
            provider=asked.provider,
            input=functools.partial(asked.exchange.read_input, asked.body),
            admit=False,
        )
        _note_unstoppable_tools(run, asked)
        # A request that the caller makes next is another one, even if this is still unread.
        integration.mark_request_sent(call)
        super().__init__(asked, call)

    def raise_if_cancelled(self) -> None:
        self._run.raise_if_cancelled()

    def _close(self, error: BaseException | str | None) -> None:
        report_apart(self._run, self.asked.model, self.call.provider, self.exchange.billed_apart)
        self.call.end(error)
        if self._invocation is not None and error is None:
            self._invocation.finish(self.call.output)
        elif self._invocation is not None:
            # A call that was refused is no failure of the run that was made for it.
            self._invocation.end(None if isinstance(error, Denied) else error)


@dataclass
class Reporter:
    """One SDK's settings. Until it `is_on`, it only reads bills for the frameworks."""

    runtime: str
    is_on: bool = False
    client: Client | None = None

    def begin(self, asked: Asked | None) -> Request | None:
        """Hold for a pause or an approval, and raise if the request may not be sent."""
        if asked is None or not self._reports():
            return _for_bill(asked)
        if (run := integration.current_run()) is not None:
            run.checkpoint()
        if (request := _open(self, asked, run)) is not None:
            try:
                control.require(request.call)
            except BaseException as error:
                request.fail(error)
                raise
        return request

    async def begin_async(self, asked: Asked | None) -> Request | None:
        if asked is None or not self._reports():
            return _for_bill(asked)
        run = integration.current_run()
        await (run or self.client or default_client()).checkpoint_async()
        if (request := _open(self, asked, run)) is not None:
            try:
                await control.require_async(request.call)
            except BaseException as error:
                request.fail(error)
                raise
        return request

    def _reports(self) -> bool:
        return self.is_on and not is_collecting() and integration.reported_model_call() is None


_open = guarded(_ReportedRequest)


def _for_bill(asked: Asked | None) -> Request | None:
    if asked is None or (bill := open_bill(asked.provider)) is None:
        return None
    return Request(asked, bill)


@guarded
def _note_unstoppable_tools(run: Run, asked: Asked) -> None:
    """The provider runs some, and the application may run others without reporting them."""
    body, tools = asked.body, asked.body.get("tools")
    names = hosted_tools(tools) if isinstance(tools, list) else []
    # These two fields offer tools that are not in the list.
    offered = {"web_search_options": "web_search", "mcp_servers": "*"}.items()
    names += [name for field, name in offered if isinstance(body.get(field), dict | list)]
    integration.limit_enforcement(run, except_tools=names)
    integration.note_tool_results(run, asked.exchange.answered_tools(body))
