"""Reads a span's attributes in one pass, so a convention costs nothing until a span uses it."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

import msgspec

from hub.parsing.decode import Json, as_object
from hub.spans import attributes as names
from hub.spans.content import CONTENT_PREFIXES, as_text, parsed

Text = str | None


class Facts(msgspec.Struct, gc=False):
    """Each annotation lists the attributes that give its field. The first that has a value counts.

    A `Text` field passes over what is empty or is not text. Any other takes the value as it is.
    """

    # The raw counts, by their names in `names.USAGE`.
    usage: Json = {}
    metadata: Json = {}
    # False only if `Content` would find nothing in the attributes.
    has_content: bool = False

    operation: Annotated[Text, "gen_ai.operation.name"] = None
    openinference_kind: Annotated[Text, "openinference.span.kind"] = None
    vercel_operation: Annotated[Text, "ai.operationId"] = None
    status: Annotated[Text, "livehub.status"] = None

    agent: Annotated[Text, *names.AGENT] = None
    agent_above: Annotated[Text, names.NAMES_ITS_AGENT] = None
    agent_call_id: Annotated[Text, "gen_ai.agent.call.id"] = None
    entity: Annotated[Text, "traceloop.entity.name"] = None
    session: Annotated[Text, *names.SESSION] = None
    user: Annotated[Text, *names.USER] = None
    tags: Annotated[Any, *names.TAGS] = None

    tool_name: Annotated[Text, *names.TOOL_NAME] = None
    tool_call_id: Annotated[Text, *names.TOOL_CALL_ID] = None
    tool_arguments: Annotated[Any, *names.TOOL_ARGUMENTS] = None
    tool_result: Annotated[Any, *names.TOOL_RESULT] = None
    tool_status: Annotated[Text, "gen_ai.tool.status"] = None
    approval: Annotated[Text, names.APPROVAL] = None

    model: Annotated[Text, *names.MODEL] = None
    answering_model: Annotated[Text, *names.ANSWERING_MODEL] = None
    provider: Annotated[Text, *names.PROVIDER] = None
    address: Annotated[Text, names.BASE_URL, names.HOST] = None
    response: Annotated[Any, names.RESPONSE] = None
    response_id: Annotated[Text, *names.RESPONSE_ID] = None
    stop_reason: Annotated[Any, *names.STOP_REASON] = None
    cost: Annotated[Any, *names.COST] = None
    tier: Annotated[Text, *names.TIER] = None
    ms_to_finish: Annotated[Any, "ai.response.msToFinish"] = None


class _Meaning(NamedTuple):
    field: str
    # Among the attributes that give this field, the lowest counts.
    rank: int
    is_text: bool


def _meanings() -> dict[str, list[_Meaning]]:
    sources: dict[str, tuple[Any, ...]]
    sources = {field: (Any, *attributes) for field, attributes in names.USAGE.items()}
    for field, hint in get_type_hints(Facts, include_extras=True).items():
        if hasattr(hint, "__metadata__"):
            sources[field] = get_args(hint)
    meanings: dict[str, list[_Meaning]] = {}
    for field, (kind, *attributes) in sources.items():
        for rank, attribute in enumerate(attributes):
            meanings.setdefault(attribute, []).append(_Meaning(field, rank, kind == Text))
    return meanings


_MEANINGS = _meanings()


def read_facts(attributes: Mapping[str, Any]) -> Facts:
    facts = Facts()
    if "metadata" in attributes:
        facts.metadata |= as_object(parsed(attributes["metadata"]))
    ranks: dict[str, int] = {}
    for name, value in attributes.items():
        if name in _MEANINGS:
            for field, rank, is_text in _MEANINGS[name]:
                said = as_text(value) if is_text else value
                if said is None or (field in ranks and ranks[field] < rank):
                    continue
                ranks[field] = rank
                if field in names.USAGE:
                    facts.usage[field] = said
                else:
                    setattr(facts, field, said)
        elif name.startswith(CONTENT_PREFIXES):
            facts.has_content = True
        elif name.startswith(names.METADATA_PREFIXES):
            prefix = next(filter(name.startswith, names.METADATA_PREFIXES))
            facts.metadata[name.removeprefix(prefix)] = value
    return facts
