"""Restates what only one framework's spans say in the attributes that `attributes.py` lists.

`scripts/record_spans.py` records the real spans that each of these functions was written from.
"""

import ast
import re
from collections.abc import Mapping
from typing import Any

from hub.parsing.decode import Json, as_object
from hub.parsing.usage import read_openai
from hub.spans import attributes as names
from hub.spans.content import as_items, as_text, given, parsed

Attributes = Mapping[str, Any]

# OpenInference's instrumentations name a span after the method that it traces.
_METHOD = re.compile(r"([A-Za-z_]\w*)\.(\w+)")
# The methods by which an application starts an agent. Its other methods are its inner steps.
_ENTRY_POINT = re.compile(
    r"_*a?(run|invoke|kickoff|chat|stream|query|execute|call|forward|start)"
    r"(_(async|sync|stream|streamed|chat|reply))?_*|a?_?initiate_chat|on_messages(_stream)?"
)
# LangChain's instrumentation says AGENT for anything that has "agent" in its name.
_LANGCHAIN_STEP = re.compile(r"Runnable[A-Z].*|\w+(OutputParser|PromptTemplate)")
_LLAMA_INDEX_AGENT = re.compile(r"\w*Agent(Workflow)?\.run")
_LLAMA_INDEX_NAME = re.compile(r"current_agent_name='([^'\\]{1,200})'\)\"}$")
# A crew that was given no name is named after its id, which is new for each run.
_CREW_ID = re.compile(r"_[0-9a-f-]{36}$")
_ADK_ASKS = "This tool call requires confirmation"
_ADK_REJECTED = "This tool call is rejected"
_MAX_USAGE_CHARS = 2000


def restated(name: str, attributes: Attributes) -> Json:
    """The attributes to add to a span's own, or to put in their place."""
    found: Json = {}
    if kind := attributes.get("openinference.span.kind"):
        found |= _inner_step(name, kind, attributes) or _llama_index(name, kind, attributes)
        if "crew_key" in attributes or "task_id" in attributes:
            found |= _crew_ai(name, kind, attributes)
        elif kind == "TOOL" and name.endswith(".run") and "tool.name" not in attributes:
            # CrewAI's span has the tool's name only in its own, until it ends.
            found["tool.name"] = name.removesuffix(".run")
        elif kind == "AGENT":
            found["agent.name"] = attributes.get("agent.name") or attributes.get("graph.node.id")
    if names.ADK_EVENT in attributes:
        found |= _adk_confirmation(attributes)
    if "litellm.call_id" in attributes or "hidden_params" in attributes:
        found |= _litellm(attributes)
    if attributes.get("gen_ai.provider.name") == "crewai":
        found |= _crew_ai_by_openllmetry(attributes)
    return given(found) if found else found


def _inner_step(name: str, kind: Any, attributes: Attributes) -> Json:
    """Some instrumentations give every method of an agent, a model or a retriever its kind."""
    if kind == "AGENT" and _LANGCHAIN_STEP.fullmatch(name):
        return {names.ROLE: "other"}
    parts = _METHOD.fullmatch(name)
    if parts is None:
        return {}
    method = parts[2]
    if kind == "AGENT":
        is_named = any(key in attributes for key in (*names.AGENT, "graph.node.id"))
        is_step = not (is_named or _ENTRY_POINT.fullmatch(method))
    elif kind in ("LLM", "RETRIEVER") and method.startswith("_") and not method.endswith("_"):
        answers = ("llm.token_count.", "llm.output_messages.", "retrieval.documents.")
        is_step = not any(key.startswith(answers) for key in attributes)
    else:
        is_step = False
    return {names.ROLE: "other", **_llama_index_name(name, attributes)} if is_step else {}


def _llama_index(name: str, kind: Any, attributes: Attributes) -> Json:
    if kind == "TOOL":
        output = as_object(parsed(attributes.get("output.value")))
        if "raw_output" not in output:
            return {}
        call = as_object(output.get("raw_input"))
        return {
            "gen_ai.tool.call.arguments": None if call.get("args") else call.get("kwargs"),
            "gen_ai.tool.call.result": output["raw_output"],
            "gen_ai.tool.status": "error" if output.get("is_error") else None,
        }
    if _LLAMA_INDEX_AGENT.fullmatch(name):
        # Its output is a Python object as it prints, cut short. Its last model call has the answer.
        is_printed = str(attributes.get("output.value")).startswith(("StopEvent(", "AgentOutput("))
        return {names.ROLE: "agent", "output.value": "" if is_printed else None}
    return _llama_index_name(name, attributes)


def _llama_index_name(name: str, attributes: Attributes) -> Json:
    """An agent's name shows only in the input of its steps."""
    sent = as_text(attributes.get("input.value")) if name.endswith(".setup_agent") else None
    named = sent and _LLAMA_INDEX_NAME.search(sent[-300:])
    return {names.NAMES_ITS_AGENT: named[1]} if named else {}


def _crew_ai(name: str, kind: Any, attributes: Attributes) -> Json:
    output = as_object(parsed(attributes.get("output.value")))
    if kind == "AGENT":
        agent = attributes.get("graph.node.id")
        task = attributes.get("task_description") or output.get("description")
    elif kind == "CHAIN" and name.endswith(".kickoff"):
        agent = _CREW_ID.sub("", name.removesuffix(".kickoff"))
        tasks = as_items(parsed(attributes.get("crew_tasks")))
        task = as_object(tasks[0]).get("description") if tasks else None
    else:
        return {}
    return {
        names.ROLE: "agent",
        "agent.name": agent,
        "gen_ai.input.messages": [{"role": "user", "content": task}] if task else None,
        "final_result": output.get("raw"),
    }


def _crew_ai_by_openllmetry(attributes: Attributes) -> Json:
    """A task's span is marked as an agent's, and only wraps that of the agent that does it."""
    return {
        names.ROLE: "other" if attributes.get("traceloop.span.kind") == "task" else None,
        "gen_ai.workflow.name": attributes.get("crewai.crew.name"),
        "final_result": attributes.get("crewai.crew.result"),
    }


def _adk_confirmation(attributes: Attributes) -> Json:
    """A call that ADK held back has a span like any other. Only its result tells."""
    result = next((attributes[key] for key in names.TOOL_RESULT if key in attributes), None)
    if not isinstance(result, str) or "This tool call " not in result:
        return {}
    answer = as_object(parsed(result))
    error = as_text(as_object(answer.get("response", answer)).get("error")) or ""
    if error.startswith(_ADK_ASKS):
        return {names.APPROVAL: "asked"}
    return {names.APPROVAL: "denied"} if error.startswith(_ADK_REJECTED) else {}


def _litellm(attributes: Attributes) -> Json:
    hidden = as_object(parsed(attributes.get("hidden_params")))
    costs = (attributes.get("litellm.cost.total"), attributes.get("gen_ai.cost.total_cost"))
    # It also gives 0 for a model that it has no price for.
    cost = next(filter(None, (*costs, hidden.get("response_cost"))), None)
    is_cached = attributes.get("litellm.cache_hit") in (True, "True")
    billed = read_openai({"usage": _python_object(attributes.get("metadata.usage_object"))})
    return {
        "operation.cost": 0 if is_cached else cost,
        "gen_ai.usage.cached_tokens": billed.get("cache_read"),
        "gen_ai.usage.cache_write_tokens": billed.get("cache_write"),
        "gen_ai.usage.reasoning_tokens": billed.get("thinking"),
        "gen_ai.usage.details.input_audio_tokens": billed.get("input_audio"),
        "gen_ai.usage.details.output_audio_tokens": billed.get("output_audio"),
    }


def _python_object(text: Any) -> Json:
    """A dictionary as Python prints it."""
    if not isinstance(text, str) or len(text) > _MAX_USAGE_CHARS:
        return {}
    try:
        return as_object(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return {}
