"""The messages, tools and parameters in a span, wherever its convention puts them.

They come as JSON text in an attribute, as attributes with numbered names, or as span events. Any
value may have any type, since spans come from outside: what does not fit is passed over.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hub.parsing.decode import Json, as_object, loads
from hub.spans.attributes import PARAMETERS
from hub.spans.lazy import cached_property

SpanEvent = tuple[str, Mapping[str, Any]]

_SYSTEM_ROLES = ("system", "developer")
_NUMBERED = (
    *("llm.input_messages.", "llm.output_messages.", "llm.tools."),
    "retrieval.documents.",
    *("gen_ai.prompt.", "gen_ai.completion.", "llm.request.functions."),
)
_CONTENT = (
    *("gen_ai.input.", "gen_ai.output.", "gen_ai.system_instructions", "gen_ai.tool.definitions"),
    *("llm.invocation_parameters", "ai.prompt", "ai.response.", "gcp.vertex.agent.llm_"),
    *_NUMBERED,
)
_PARAMETERS = {f"gen_ai.request.{name}": name for name in PARAMETERS}
# How the name of every attribute that `Content` reads begins.
CONTENT_PREFIXES = (*_CONTENT, *_PARAMETERS)
_MAX_NAME_PARTS = 10


class Message(NamedTuple):
    role: str | None
    parts: list[Any]
    # The tool call that it answers.
    call_id: str | None = None

    @property
    def text(self) -> str:
        return "".join(filter(None, map(_text_of, self.parts)))

    @property
    def tool_calls(self) -> list[Json]:
        return [call for part in self.parts if (call := _tool_call(as_object(part)))]

    def in_hub_form(self) -> list[Json]:
        """There, tool calls stand beside the content, and each result is a message of its own."""
        results, calls, said = [], [], []
        for part in self.parts:
            result, call = (
                (_tool_result(part), _tool_call(part)) if isinstance(part, dict) else (None, None)
            )
            if result:
                results.append(result)
            if call:
                calls.append(call)
            if not (result or call):
                said.append(part)
        rest: Json = {
            "role": self.role,
            "content": _text_or_parts(said),
            "toolCallId": self.call_id,
            "toolCalls": calls or None,
        }
        return [*results, given(rest)] if len(results) < max(1, len(self.parts)) else results


class Content:
    def __init__(self, attributes: Mapping[str, Any], events: Sequence[SpanEvent]) -> None:
        self.attributes = {k: v for k, v in attributes.items() if k.startswith(_CONTENT)}
        self.events = events
        # Many spans have only a model's parameters.
        self._is_empty = not (self.attributes or events)
        self._all_attributes = attributes

    @cached_property
    def sent(self) -> list[Message]:
        """What a model or an agent was given, system messages included."""
        if self._is_empty:
            return []
        prompt = as_object(self._parsed("ai.prompt"))
        system = (
            self._parsed("gen_ai.system_instructions")
            or self._adk_config.get("system_instruction")
            or prompt.get("system")
        )
        messages = (
            self._parsed("gen_ai.input.messages")
            or self._parsed("ai.prompt.messages")
            or self._adk_request.get("contents")
            or self._numbered("llm.input_messages")
            or self._numbered("gen_ai.prompt")
            or prompt.get("messages")
            or prompt.get("prompt")
            or list(self._sent_in_events())
        )
        first = [Message("system", _parts(system))] if system else []
        if isinstance(messages, str):
            # Without a list it is Vercel's plain prompt, or JSON that a limit has cut short.
            return [*first, Message("user" if prompt else None, [messages])]
        return first + [_message(message) for message in as_items(messages)]

    @cached_property
    def answered(self) -> list[Message]:
        if self._is_empty:
            return []
        messages = (
            as_items(self._parsed("gen_ai.output.messages"))
            or self._numbered("llm.output_messages")
            or self._numbered("gen_ai.completion")
            or list(self._answered_in_events())
            or self._answered_elsewhere()
        )
        return [_message(message, "assistant") for message in messages]

    def tool_calls(self) -> list[Json]:
        return [call for message in self.answered for call in message.tool_calls]

    def documents(self) -> list[Any]:
        """What an OpenInference retriever found."""
        if self._is_empty:
            return []
        return [found.get("document") for found in self._numbered("retrieval.documents")]

    def model_input(self) -> Json:
        system = [message.text for message in self.sent if message.role in _SYSTEM_ROLES]
        messages = [
            one for m in self.sent if m.role not in _SYSTEM_ROLES for one in m.in_hub_form()
        ]
        found = {
            "system": "\n\n".join(system),
            "messages": messages,
            "tools": self._tools(),
            "parameters": self._parameters(),
        }
        return {name: value for name, value in found.items() if value}

    def in_event(self, name: str, attribute: str) -> Any:
        values = (parsed(found.get(attribute)) for event, found in self.events if event == name)
        return next(values, None)

    def _tools(self) -> list[Any]:
        groups = map(as_object, as_items(self._adk_config.get("tools")))
        tools = (
            as_items(self._parsed("gen_ai.tool.definitions"))
            or as_items(self._parsed("ai.prompt.tools"))
            or [as_object(t.get("tool")).get("json_schema") for t in self._numbered("llm.tools")]
            or self._numbered("llm.request.functions")
            or [tool for g in groups for tool in as_items(g.get("function_declarations")) or [g]]
        )
        return [parsed(tool) for tool in tools]

    def _parameters(self) -> Json:
        others = as_object(self._parsed("llm.invocation_parameters")) | self._adk_config
        for name in ("model", "messages", "tools", "system_instruction", "labels"):
            others.pop(name, None)
        named = (name for name in self._all_attributes if name in _PARAMETERS)
        own = {_PARAMETERS[name]: self._all_attributes[name] for name in named}
        return given(others) | given(own)

    def _sent_in_events(self) -> Iterator[Json]:
        for name, attributes in self.events:
            if name.startswith("gen_ai.") and name.endswith(".message"):
                yield {"role": name.split(".")[1], "content": parsed(attributes.get("content"))}

    def _answered_in_events(self) -> Iterator[Json]:
        for name, attributes in self.events:
            if name == "gen_ai.choice":
                text = attributes.get("message")
                said = parsed(text)
                # An answer that happens to be JSON is neither a message nor a list of parts.
                if isinstance(said, dict):
                    yield said if "role" in said else {"content": text}
                else:
                    yield {"content": said}

    def _answered_elsewhere(self) -> list[Any]:
        if content := as_object(self._parsed("gcp.vertex.agent.llm_response")).get("content"):
            return [content]
        text = self.attributes.get("ai.response.text") or self.attributes.get("ai.response.object")
        calls = self._parsed("ai.response.toolCalls")
        return [{"content": text, "tool_calls": calls}] if text or calls else []

    @cached_property
    def _adk_request(self) -> Json:
        return as_object(self._parsed("gcp.vertex.agent.llm_request"))

    @property
    def _adk_config(self) -> Json:
        return as_object(self._adk_request.get("config"))

    def _parsed(self, name: str) -> Any:
        """An attribute of the span, or else of one of its events."""
        value = self.attributes.get(name)
        if value is None and self.events:
            value = next((found[name] for _, found in reversed(self.events) if name in found), None)
        return parsed(value)

    def _numbered(self, prefix: str) -> list[Json]:
        if not self._nested:
            return []
        first, *rest = prefix.split(".")
        found = self._nested.get(first)
        for name in rest:
            found = as_object(found).get(name)
        return [as_object(item) for item in _in_order(found)]

    @cached_property
    def _nested(self) -> Json:
        """The attributes with numbered names, as the objects that they were flattened from."""
        root: Json = {}
        for name, value in self.attributes.items():
            if name.startswith(_NUMBERED):
                *path, last = name.split(".", _MAX_NAME_PARTS)
                holder = root
                for step in path:
                    if not isinstance(holder.get(step), dict):
                        holder[step] = {}
                    holder = holder[step]
                holder.setdefault(last, dict(value) if isinstance(value, dict) else value)
        return root


def _in_order(items: Any) -> list[Any]:
    """A list, or the values of an object whose keys are positions."""
    if not isinstance(items, dict):
        return as_items(items)
    return [items[key] for key in sorted(items, key=lambda key: (len(key), key))]


def _message(sent: Any, default_role: str | None = None) -> Message:
    message = as_object(sent)
    message = as_object(message.get("message")) or message
    parts = _parts(message.get("parts") or _content(message.get("content")))
    parts += [as_object(part).get("message_content") for part in _in_order(message.get("contents"))]
    for call in map(as_object, _in_order(message.get("tool_calls"))):
        parts.append({**(as_object(call.get("tool_call")) or call), "type": "tool_call"})
    role = as_text(message.get("role")) or default_role
    return Message(
        "assistant" if role == "model" else role, parts, as_text(message.get("tool_call_id"))
    )


def _content(content: Any) -> Any:
    """Text may be a list of typed parts, written as JSON."""
    parts = as_items(parsed(content)) if isinstance(content, str) else None
    return parts if parts and all("type" in as_object(part) for part in parts) else content


def _parts(content: Any) -> list[Any]:
    if isinstance(content, (list, tuple)):
        return list(content)
    return [content] if content else []


def _text_of(part: Any) -> str | None:
    if isinstance(part, str):
        return part
    fields = as_object(part)
    if fields.get("type") not in (None, "text", "input_text", "output_text") or "thought" in fields:
        return None
    text = fields.get("text", fields.get("content"))
    return text if isinstance(text, str) else None


def _tool_call(part: Json) -> Json | None:
    call = as_object(part.get("toolUse") or part.get("function_call") or part.get("functionCall"))
    if not call and part.get("type") in ("tool_call", "tool-call", "tool_use"):
        call = part | as_object(part.get("function"))
    name = as_text(call.get("name") or call.get("toolName"))
    if not name:
        return None
    call_id = as_text(call.get("id") or call.get("toolCallId") or call.get("toolUseId"))
    args = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
    return given({"id": call_id, "name": name, "args": parsed(args)})


def _tool_result(part: Json) -> Json | None:
    result = as_object(part.get("toolResult") or part.get("function_response"))
    if not result and part.get("type") in ("tool_call_response", "tool-result"):
        result = part
    if not result:
        return None
    call_id = as_text(result.get("id") or result.get("toolCallId") or result.get("toolUseId"))
    names = ("response", "result", "content", "output")
    value = next((result[name] for name in names if name in result), None)
    content = _text_or_parts(_parts(as_object(result.get("output")).get("value", value)))
    return given({"role": "tool", "content": content, "toolCallId": call_id})


def _text_or_parts(parts: list[Any]) -> str | list[Any]:
    texts = [text for part in parts if (text := _text_of(part)) is not None]
    return "".join(texts) if len(texts) == len(parts) else parts


def given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def as_text(value: Any) -> str | None:
    return (str(value) or None) if isinstance(value, (str, int)) else None


def as_items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else []


def parsed(value: Any, starts: tuple[str, ...] = ("{", "[")) -> Any:
    """Attributes cannot always nest, so objects and arrays often come as JSON text."""
    if isinstance(value, str) and value.startswith(starts):
        try:
            return loads(value)
        except (ValueError, RecursionError):
            pass
    return value
