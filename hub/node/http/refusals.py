"""The HTTP status and the sentence for each kind of error."""

from starlette.exceptions import HTTPException

from hub.wire.base import ConflictError, ForbiddenError, InvalidInputError, UnavailableError

REFUSALS = (HTTPException, InvalidInputError, UnavailableError)
_STATUSES = {ConflictError: 409, ForbiddenError: 403, InvalidInputError: 400, UnavailableError: 503}


def status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    return 500, "the hub failed; its log says how"
