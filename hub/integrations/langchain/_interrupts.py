"""Reads what a graph asks of a person, with `interrupt()` or the human-in-the-loop middleware."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from hub.client.integration import preview


@dataclass(frozen=True)
class Ask:
    """One thing to answer. An interrupt of the human-in-the-loop middleware may hold several."""

    interrupt_id: str
    # Its wait's id, which any process can work out from the checkpoint.
    id: str
    # What `interrupt()` was given.
    value: Any
    # None if it takes an answer that the hub cannot give, such as an object.
    kind: Literal["approval", "question"] | None
    options: list[str] | None = None
    # The tool call that the middleware holds, with `name` and `args`.
    action: Mapping[str, Any] | None = None
    editable: bool = False

    @property
    def is_batched(self) -> bool:
        return self.id != self.interrupt_id

    def reason(self, *, whole: bool = False) -> str:
        """It must be `whole` where a person can approve it."""
        if self.action is not None:
            return f"approve {self.action['name']} {preview(self.action['args'], whole=whole)}"
        return self.value if isinstance(self.value, str) else preview(self.value, whole=whole)


def read(interrupts: Iterable[Any]) -> list[Ask]:
    return [ask for interrupt in interrupts for ask in _asks(interrupt)]


def _asks(interrupt: Any) -> Iterator[Ask]:
    id, value = interrupt.id, interrupt.value
    schema = getattr(interrupt, "response_schema", None) or {}
    fields = value if isinstance(value, Mapping) else {}
    if fields.get("type") == "tool_approval":
        one = [schema.get("properties", {}).get("type", {}).get("const")]
        allowed = schema.get("discriminator", {}).get("mapping", one)
        yield Ask(id, id, fields, _review_kind([allowed]), None, fields, "edit" in allowed)
    elif "action_requests" in fields and "review_configs" in fields:
        # One answer holds all the decisions, so the hub gives every one of them or none.
        each_allows = [review["allowed_decisions"] for review in fields["review_configs"]]
        kind = _review_kind(each_allows)
        for n, action in enumerate(fields["action_requests"]):
            yield Ask(id, f"{id}/{n}", action, kind, None, action, "edit" in each_allows[n])
    else:
        yield Ask(id, id, value, _kind(schema), schema.get("enum"))


def _review_kind(each_allows: list[Any]) -> Literal["approval"] | None:
    has_both = all("approve" in allowed and "reject" in allowed for allowed in each_allows)
    return "approval" if has_both else None


def _kind(schema: Mapping[str, Any]) -> Literal["approval", "question"] | None:
    """With no schema it is a yes or a no, since code like `if interrupt(…)` takes "no" for yes."""
    rules = {key: rule for key, rule in schema.items() if key not in ("title", "description")}
    if rules in ({}, {"type": "boolean"}):
        return "approval"
    rules.pop("enum", None)
    return "question" if rules == {"type": "string"} else None


def given_answers(command: Any, *, by_id: bool) -> dict[str, Any] | None:
    """What the application answers with `Command(resume=…)`, by wait, or under `*` for all."""
    resume = getattr(command, "resume", None)
    if resume is None:
        return None
    if not (isinstance(resume, dict) and resume and all(map(_is_interrupt_id, resume))):
        return {"*": resume}
    if not by_id:
        return {"*": next(iter(resume.values())) if len(resume) == 1 else resume}
    answers = dict(resume)
    for id, answer in resume.items():
        decisions = answer.get("decisions") if isinstance(answer, dict) else None
        answers |= {f"{id}/{index}": each for index, each in enumerate(decisions or ())}
    return answers


def _is_interrupt_id(key: Any) -> bool:
    return isinstance(key, str) and len(key) == 32 and not key.strip("0123456789abcdef")
