"""What the frameworks share in asking for a durable approval, and in taking its answer.

A checkpoint holds what the model sent, but a person is shown what the tool will get, and an answer
covers that. A worker works it out again. If a deploy has changed it, the person is asked anew.
"""

import json
from typing import Any

from hub.client import Answer, DurableAnswer
from hub.client.integration import current_claim, fingerprint, preview
from hub.integrations._control import denial

MADE_LATER = "<made when the call runs>"


def shown_arguments(first: Any, second: Any) -> Any:
    """Two validations of one call as one. They differ where a default is a new id or the time."""
    if fingerprint(first) == fingerprint(second):
        return first
    return _common(*(json.loads(preview(each, whole=True)) for each in (first, second)))


def _common(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return {name: _common(value, second[name]) for name, value in first.items()}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return list(map(_common, first, second))
    return first if first == second else MADE_LATER


def wait_id(call_id: str | None, *call: Any) -> str:
    """Models reuse their ids, so this also depends on the call.

    The digest is short, so that it cannot confirm a guess at an argument that is masked.
    """
    return f"{call_id}/{fingerprint(call).hex()[:4]}"


def claimed_answer(id: str) -> DurableAnswer | None:
    """The answer to this wait, if this code is a worker's."""
    claim = current_claim()
    return next((each for each in claim.answers if each.id == id), None) if claim else None


def with_refusal(reason: str, id: str) -> str:
    """A wait's reason, which says why if the person is asked for a second time."""
    answer = claimed_answer(id)
    if answer is None or answer.refusal is None:
        return reason
    return f"{reason}. The last answer was refused: {answer.refusal}"


def not_run(answer: DurableAnswer) -> str:
    """What the model is told in place of the tool's result."""
    return str(answer.text) if answer.call_ended else denial(Answer(False, answer.text))
