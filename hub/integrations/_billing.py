"""What every integration decides in the same way about a request's cost."""

from collections.abc import Iterable

from hub.client import Run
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
