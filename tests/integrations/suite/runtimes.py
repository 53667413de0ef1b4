"""The runtimes that the suite holds to its scenarios, and what each can do.

A scenario names a feature, and runs for every runtime that has it. The first table of
docs/reference/runtimes.md is what `python -m tests.integrations.suite.runtimes` prints.
"""

import dataclasses
import importlib
from dataclasses import dataclass
from importlib.util import find_spec

import pytest

TOKENS, COST, TOOLS = "Live tokens", "Cost", "Open tools"
APPROVALS, EDITS, BLOCK_TOOLS, BLOCK_MODELS = "Approvals", "Edits", "Tool blocks", "Model blocks"
CANCEL, PAUSE, GIVE_UP = "Cancel", "Pause", "Give up a call"
FEATURES = (
    TOKENS,
    COST,
    TOOLS,
    APPROVALS,
    EDITS,
    CANCEL,
    PAUSE,
    GIVE_UP,
    BLOCK_TOOLS,
    BLOCK_MODELS,
)
EVERYTHING = dict.fromkeys(FEATURES, "Yes")
IF_STREAMED = {TOKENS: "If it streams"}
# Some frameworks cannot be installed beside the others. scripts/test-apart has an environment
# for them.
IS_APART = find_spec("strands") is not None


@dataclass(frozen=True)
class Way:
    """One way to run an agent. Calling it with a `Setup` gives the agent's answer."""

    name: str
    # A module of tests.integrations, and its function.
    driver: str
    stream: bool = False
    # What its caller gets from a cancel, by its class's full name.
    cancelled_as: str = "hub.client._control.run_control.RunCancelled"
    api: str = "chat"
    runtime: "Runtime | None" = None

    @property
    def is_sync(self):
        return self.driver.endswith("sync")

    def load(self):
        """This takes seconds the first time, so call it before anything is timed."""
        module, _, function = self.driver.rpartition(".")
        return getattr(importlib.import_module(f"tests.integrations.{module}"), function)

    def __call__(self, setup):
        return self.load()(dataclasses.replace(setup, stream=self.stream, api=self.api))

    def tool(self, name):
        """A tool's name as the runtime has it."""
        return self.runtime.tool_prefix + name

    def was_cancelled(self, outcome):
        return f"{type(outcome).__module__}.{type(outcome).__name__}" == self.cancelled_as


@dataclass(frozen=True)
class Runtime:
    name: str
    title: str
    # The table's words for each feature that it has.
    features: dict
    ways: tuple[Way, ...]
    # The vendors' APIs that it is tested on. Scenarios use the first, unless they ask for others.
    apis: tuple[str, ...]
    # Whether it needs more than its one line for approvals and giving up a call.
    has_control_option: bool = False
    is_apart: bool = False
    tool_prefix: str = ""


def _whole_and_streamed(driver, **options):
    return Way("whole", driver, **options), Way("streamed", driver, stream=True, **options)


RUNTIMES = [
    Runtime(
        "langchain",
        "[LangChain, LangGraph](../guides/frameworks.md#langchain-and-langgraph)",
        EVERYTHING | IF_STREAMED,
        (*_whole_and_streamed("frameworks.langchain"), Way("sync", "frameworks.langchain_sync")),
        ("chat", "responses", "azure", "anthropic"),
        has_control_option=True,
    ),
    Runtime(
        "agents",
        "[OpenAI Agents SDK](../guides/frameworks.md#openai-agents-sdk)",
        EVERYTHING | IF_STREAMED,
        (
            Way("whole", "frameworks.agents_sdk"),
            # A cancelled stream just ends.
            Way("streamed", "frameworks.agents_sdk", True, "builtins.NoneType"),
        ),
        ("chat", "responses", "azure"),
        has_control_option=True,
    ),
    Runtime(
        "pydantic",
        "[pydantic-ai](../guides/frameworks.md#pydantic-ai)",
        EVERYTHING | IF_STREAMED,
        _whole_and_streamed(
            "frameworks.pydantic", cancelled_as="pydantic_ai.exceptions.RunCancelled"
        ),
        ("chat", "responses", "azure", "anthropic"),
    ),
    Runtime(
        "adk",
        "[Google ADK](../guides/frameworks.md#google-adk)",
        EVERYTHING | IF_STREAMED,
        _whole_and_streamed("drivers.google_adk.run"),
        ("litellm", "anthropic", "gemini"),
        is_apart=True,
    ),
    Runtime(
        "strands",
        "[Strands](../guides/frameworks.md#strands)",
        EVERYTHING,
        (Way("streamed", "drivers.strands.run", stream=True),),
        ("chat", "responses", "anthropic", "gemini", "bedrock", "litellm"),
        is_apart=True,
    ),
    Runtime(
        "litellm",
        "[LiteLLM](../guides/frameworks.md#litellm), in your own loop",
        {COST: "Its own figure", CANCEL: "Yes", PAUSE: "Yes", BLOCK_MODELS: "Yes", **IF_STREAMED},
        (
            *_whole_and_streamed("drivers.litellm.run"),
            Way("sync", "drivers.litellm.run_sync", stream=True),
        ),
        ("litellm", "anthropic", "gemini"),
    ),
    Runtime(
        "claude",
        "[Claude Agent SDK](../guides/frameworks.md#claude-agent-sdk)",
        {
            **dict.fromkeys((COST, TOOLS, APPROVALS, CANCEL, BLOCK_TOOLS), "Yes"),
            TOKENS: "Except in sub-agents",
            PAUSE: "Before a tool",
        },
        (
            Way(
                "streamed",
                "drivers.claude_agent_sdk.run",
                True,
                "claude_agent_sdk._errors.ResultError",
            ),
        ),
        ("anthropic",),
        tool_prefix="mcp__harbour__",
    ),
]


def scenario(*features, apis=None, where=()):
    """Gives a test `way`: each way of each runtime that has these features, on each of `apis`."""
    ways = [
        dataclasses.replace(way, api=api, runtime=runtime)
        for runtime in RUNTIMES
        if runtime.is_apart == IS_APART and runtime.features.keys() >= set(features)
        for api in (runtime.apis[:1] if apis is None else runtime.apis)
        if apis is None or api in apis
        for way in runtime.ways
        # Sync code differs in how it waits, and not in how it reads a vendor.
        if api == runtime.apis[0] or not way.is_sync
    ]

    def decorate(test):
        test.features = features
        chosen = [way for way in ways if all(holds(way) for holds in where)]
        test.__test__ = bool(chosen)
        ids = [f"{way.runtime.name}-{way.name}-{way.api}" for way in chosen]
        return pytest.mark.parametrize("way", chosen, ids=ids)(test)

    return decorate


def streamed(way):
    return way.stream


def in_process(way):
    """Claude Code is another program, which keeps its requests and its tools' context to itself."""
    return way.runtime.name != "claude"


def first(way):
    """One way is enough."""
    return way.name == way.runtime.ways[0].name


def table():
    rows = [["Runtime", *FEATURES], ["---"] * (1 + len(FEATURES))]
    for runtime in RUNTIMES:
        rows.append([runtime.title, *(runtime.features.get(each, "No") for each in FEATURES)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    print(table(), end="")
